//! A model with its data, from which the engine's estimator is made.

use super::absolute_pose::AbsolutePose;
use super::affine::Affine;
use super::camera_model::{GenericCamera, PinholeCamera};
use super::cylinder::Cylinder;
use super::ellipse::Ellipse;
use super::essential::Essential;
use super::focal_pose::FocalPose;
use super::fundamental::Fundamental;
use super::homography::Homography;
use super::line::Line;
use super::linear_map::MatchedPoints;
use super::plane::Plane;
use super::point::Point;
use super::ray_homography::RayHomography;
use super::rotation::{Rotation, recover_rotation};
use super::similarity::Similarity;
use super::spec::{ModelEstimate, ModelSpec};
use super::sphere::Sphere;
use crate::error::{Error, Result};
use crate::geometry::{Camera, Pose, recover_pose};
use crate::linalg::*;
use crate::ransac::data::finite::PointSet;
use crate::ransac::{Estimator, Fit, NormalizedPoints, Options, run_pipeline};
use crate::runtime::Context;

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub spec: &'a ModelSpec,
    /// One set, or two with one row per correspondence. An absolute pose has its pixels first.
    pub point_sets: &'a [PointSet<'a>],
}

impl<'a> Problem<'a> {
    pub fn point_count(&self) -> usize {
        self.point_sets[0].point_count()
    }

    pub fn get_points<const D: usize>(&self, set: usize) -> &'a [[f64; D]] {
        self.point_sets[set].coordinates.as_chunks().0
    }

    fn normalize_set<const D: usize>(&self, set: usize) -> NormalizedPoints<'a, D> {
        NormalizedPoints::new(self.get_points(set))
    }

    fn normalize_views(&self) -> [NormalizedPoints<'a, 2>; 2] {
        [self.normalize_set(0), self.normalize_set(1)]
    }

    pub fn normalize_matches<const D: usize>(&self) -> MatchedPoints<'a, D> {
        MatchedPoints {
            first: self.normalize_set(0),
            second: self.normalize_set(1),
        }
    }

    pub fn make_estimator(&self) -> Result<Box<dyn Estimator + 'a>> {
        use ModelSpec as Spec;
        let dimensions = [0, 1].map(|set| self.point_sets.get(set).map(|set| set.dimensions));
        let are_ideal = |cameras: &[Camera; 2]| cameras.iter().all(Camera::is_ideal_pinhole);
        let is_rigid = matches!(self.spec, Spec::Rigid);
        Ok(match (self.spec, dimensions) {
            (Spec::Line, [Some(2), None]) => Box::new(Line::<2>(self.normalize_set(0))),
            (Spec::Line, [Some(3), None]) => Box::new(Line::<3>(self.normalize_set(0))),
            (&Spec::Plane { normal_cone: cone }, [Some(3), None]) => Box::new(Plane {
                points: self.normalize_set(0),
                cone,
            }),
            (&Spec::Sphere { radius_range }, [Some(2), None]) => {
                Box::new(Sphere::<2>::new(self.normalize_set(0), radius_range))
            }
            (&Spec::Sphere { radius_range }, [Some(3), None]) => {
                Box::new(Sphere::<3>::new(self.normalize_set(0), radius_range))
            }
            (&Spec::Cylinder { radius_range }, [Some(3), None]) => Box::new(
                Cylinder::<false>::new(self.normalize_set(0), &[], radius_range),
            ),
            (&Spec::Cylinder { radius_range }, [Some(3), Some(3)]) => Box::new(
                Cylinder::<true>::new(self.normalize_set(0), self.get_points(1), radius_range),
            ),
            (&Spec::Ellipse { radius_range }, [Some(2), None]) => {
                Box::new(Ellipse::new(self.normalize_set(0), radius_range))
            }
            (Spec::Rigid | Spec::Similarity, [Some(2), Some(2)]) => {
                Box::new(Similarity::<2>::new(self.normalize_matches(), is_rigid))
            }
            (Spec::Rigid | Spec::Similarity, [Some(3), Some(3)]) => {
                Box::new(Similarity::<3>::new(self.normalize_matches(), is_rigid))
            }
            (Spec::Affine, [Some(2), Some(2)]) => Box::new(Affine::<2>(self.normalize_matches())),
            (Spec::Affine, [Some(3), Some(3)]) => Box::new(Affine::<3>(self.normalize_matches())),
            (&Spec::Homography { mirroring }, [Some(2), Some(2)]) => {
                let [first, second] = self.normalize_views();
                Box::new(Homography {
                    first,
                    second,
                    mirroring,
                })
            }
            (Spec::RayHomography { cameras }, [Some(2), Some(2)]) => {
                Box::new(RayHomography::new(self.normalize_views(), cameras))
            }
            (Spec::Point { views }, [Some(2), Some(1)]) => {
                Box::new(Point::new(views, self.get_points(0), self.get_points(1)))
            }
            (&Spec::Fundamental { solver }, [Some(2), Some(2)]) => {
                Box::new(Fundamental::new(self.normalize_views(), solver))
            }
            (Spec::Rotation { cameras }, [Some(2), Some(2)]) => {
                let (views, borrowed) = (self.normalize_views(), cameras.each_ref());
                match are_ideal(cameras) {
                    true => Box::new(Rotation::new(views, borrowed, PinholeCamera::new)),
                    false => Box::new(Rotation::new(views, borrowed, GenericCamera::new)),
                }
            }
            (Spec::Essential { cameras }, [Some(2), Some(2)]) => {
                let (views, borrowed) = (self.normalize_views(), cameras.each_ref());
                match are_ideal(cameras) {
                    true => Box::new(Essential::new(views, borrowed, PinholeCamera::new)),
                    false => Box::new(Essential::new(views, borrowed, GenericCamera::new)),
                }
            }
            (Spec::SelfCalibration(spec), [Some(2), Some(2)]) => {
                spec.make_estimator(self.normalize_views())
            }
            (Spec::AbsolutePose { camera }, [Some(2), Some(3)]) => {
                let (pixels, world) = (self.normalize_set(0), self.normalize_set(1));
                match camera.is_ideal_pinhole() {
                    true => Box::new(AbsolutePose::new(pixels, world, camera, PinholeCamera::new)),
                    false => Box::new(AbsolutePose::new(pixels, world, camera, GenericCamera::new)),
                }
            }
            (&Spec::FocalPose { image_size }, [Some(2), Some(3)]) => Box::new(FocalPose::new(
                self.normalize_set(0),
                self.normalize_set(1),
                image_size,
            )),
            (Spec::Rig(rig), [Some(3), Some(3)]) => rig.make_estimator(*self),
            (Spec::Upright(upright), _) => upright.make_estimator(*self)?,
            _ => {
                return Err(Error::Invalid(format!(
                    "the model does not take point sets of dimensions {dimensions:?}"
                )));
            }
        })
    }

    /// Runs the engine.
    pub fn fit(&self, context: &Context, options: &Options) -> Result<Fit> {
        run_pipeline(context, &*self.make_estimator()?, options)
    }

    /// Calls `task` on a problem of `count` data points. `get_index` takes a data point and a set,
    /// and returns the index of a point in that set.
    pub fn with_gathered_points<T>(
        &self,
        count: usize,
        get_index: impl Fn(usize, usize) -> usize,
        task: impl FnOnce(Problem) -> T,
    ) -> T {
        let coordinates: Vec<Vec<f64>> = (self.point_sets.iter().enumerate())
            .map(|(set, points)| {
                points.gather_points((0..count).map(|point| get_index(point, set)))
            })
            .collect();
        let point_sets: Vec<PointSet> = (coordinates.iter().zip(self.point_sets))
            .map(|(coordinates, &set)| PointSet { coordinates, ..set })
            .collect();
        task(Problem {
            spec: self.spec,
            point_sets: &point_sets,
        })
    }

    /// Calls `task` on the problem of the data points `indices`.
    pub fn with_subset<T>(&self, indices: &[usize], task: impl FnOnce(Problem) -> T) -> T {
        self.with_gathered_points(indices.len(), |point, _| indices[point], task)
    }

    /// The inverse of [`ModelSpec::unpack_model`], for a model of which the caller may give only
    /// the matrix.
    pub fn pack_model(&self, model: &ModelEstimate) -> Vec<f64> {
        let pose = model.poses.first().unwrap_or(&model.matrix);
        let pose = (pose.entries.len() == 12).then(|| pose.to_pose());
        match (self.spec.get_base(), pose) {
            (ModelSpec::Rig(rig), _) => rig.pack_model(model),
            (ModelSpec::Essential { cameras }, pose) => {
                let pose = pose.filter(|pose| pose.translation != [0.0; 3]);
                let recover = || self.recover_initial_pose(matrix(&model.matrix.entries), cameras);
                pose.unwrap_or_else(recover).to_values().to_vec()
            }
            (ModelSpec::Rotation { .. }, Some(pose)) => flat(pose.rotation).to_vec(),
            (ModelSpec::Rotation { cameras }, None) => {
                flat(recover_rotation(matrix(&model.matrix.entries), cameras)).to_vec()
            }
            (ModelSpec::SelfCalibration(spec), _) => spec.pack_model(*self, model),
            (ModelSpec::AbsolutePose { .. }, Some(pose)) => pose.to_values().to_vec(),
            (ModelSpec::FocalPose { image_size }, Some(pose)) => {
                // COLMAP's default for a camera without EXIF data.
                let typical_focal = 1.2 * image_size[0].max(image_size[1]);
                [
                    &pose.to_values()[..],
                    &[model.focal_length.unwrap_or(typical_focal)],
                ]
                .concat()
            }
            _ => model.matrix.entries.clone(),
        }
    }

    /// The tenth of the correspondences that fit `essential` best select among its four poses.
    fn recover_initial_pose(&self, essential: Mat3, cameras: &[Camera; 2]) -> Pose {
        let pixel_pairs = self.get_points(0).iter().zip(self.get_points(1));
        let mut ray_pairs: Vec<[Vec3; 2]> = pixel_pairs
            .map(|(&first, &second)| [cameras[0].unproject(first), cameras[1].unproject(second)])
            .collect();
        ray_pairs
            .sort_by_cached_key(|&[ray1, ray2]| dot(ray2, apply(essential, ray1)).abs().to_bits());
        ray_pairs.truncate((ray_pairs.len() / 10).max(8));
        recover_pose(essential, &ray_pairs, f64::INFINITY).0
    }
}
