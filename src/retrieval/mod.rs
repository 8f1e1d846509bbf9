//! Image retrieval: a vocabulary tree (Nistér and Stewénius 2006) and an inverted file with Hamming
//! embedding (Jégou, Douze and Schmid 2008). A *posting* is one indexed feature: its image, its
//! binary signature and its keypoint.

mod accumulator;
mod block_cache;
mod checksummed_array;
mod correspondences;
mod extent;
mod hamming_embedding;
mod kmeans;
mod match_kernel;
mod overlay;
mod ranking;
mod reconstruction;
mod replica;
mod seeding;
mod segment;
mod segment_builder;
mod self_join;
mod stored_file;
#[cfg(test)]
mod tests;
mod training;
mod tree;
mod trimmed_range;
pub mod verification;
mod vocabulary;

pub use block_cache::BLOCK_BYTES;
pub use checksummed_array::{ChecksummedArray, compute_block_checksums};
pub use hamming_embedding::HammingEmbedding;
pub use kmeans::{Centers, Clusters, Initialization, kmeans};
pub use ranking::{Hit, IndexSearcher, Query, SearchResult};
pub use segment::{MAX_SEGMENT_IMAGES, Segment, SegmentList, SegmentView};
pub use segment_builder::{NewImages, SegmentArrays};
pub use self_join::{JoinOptions, match_postings};
pub use stored_file::StoredFile;
pub use training::{TrainedTree, TreeShape, train_tree};
pub use tree::{MAX_DIMENSION, Tree};
pub use trimmed_range::find_trimmed_range;
pub use vocabulary::{ByteScale, NO_WORD, Vocabulary};
