//! The extraction pipeline: detection, selection, orientation assignment and description.

use std::f32::consts::SQRT_2;

use super::blobs::{self, Operator};
use super::corners::{self, Measure};
use super::descriptors::{Descriptor, Descriptors, binary, color_moments, differential, sift};
use super::select::{self, Candidates, DetectionArea};
use super::{Region, affine_shape, edge_regions, intensity_regions, mser, orientation};
use crate::error::Result;
use crate::image::{Layer, Pixels, Plane, Pyramid};
use crate::runtime::Context;

/// An image with a side shorter than this has no features.
const MIN_SIDE: usize = 9;
/// Blob detectors upsample an image by 2 if it has fewer than `MAX_UPSAMPLED_PIXELS` pixels, and
/// fewer than `UPSAMPLING_PIXELS_PER_BLOB` per requested feature.
const MAX_UPSAMPLED_PIXELS: usize = 2_000_000;
const UPSAMPLING_PIXELS_PER_BLOB: usize = 64;
/// Denser blobs would be noise, and describing them would be most of the work on a small image.
const MIN_PIXELS_PER_BLOB: usize = 32;
const CORNER_SCALES: usize = 6;
/// The radius of a corner's measurement region, in pixels of its layer.
const CORNER_RADIUS: f32 = 16.0;
/// The same for the differential descriptor, whose local jets span several scales.
const JET_RADIUS: f32 = 24.0;
/// The ratio of the measurement region to the MSER ellipse.
const MSER_MEASUREMENT_SCALE: f32 = 2.5;
/// Upright regions serve for changes of appearance, where more context makes them distinctive.
const UPRIGHT_MEASUREMENT_SCALE: f32 = 1.4;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Sift,
    Orb,
    Harris,
    HessianAffine,
    Mser,
    EdgeRegions,
    IntensityRegions,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub method: Method,
    pub descriptor: Descriptor,
    pub max_features: usize,
    /// A blob's response is multiplied by its σ to this power, so that a positive value moves the
    /// selection to coarser scales.
    pub scale_exponent: f32,
    /// Whether to skip the orientation assignment, for images with a common vertical.
    pub is_upright: bool,
    /// Row-major; nonzero where a feature's center is allowed.
    pub mask: Option<&'a [u8]>,
    /// The red, green and blue channels for color moments. `None` uses the grayscale image for
    /// each.
    pub channels: Option<[Pixels<'a>; 3]>,
}

/// Strongest first.
pub struct Features {
    pub regions: Vec<Region>,
    pub descriptors: Descriptors,
}

pub fn extract(context: &Context, image: Pixels, options: &Options) -> Result<Features> {
    let area = DetectionArea {
        width: image.width,
        height: image.height,
        mask: options.mask,
    };
    let density_limit = match options.method {
        Method::Sift | Method::HessianAffine => image.width * image.height / MIN_PIXELS_PER_BLOB,
        _ => usize::MAX,
    };
    let options = &Options {
        max_features: options.max_features.min(density_limit),
        ..*options
    };
    let plane = match image.width.min(image.height) {
        ..MIN_SIDE => None,
        _ => image.normalize_range(context)?,
    };
    let (regions, pyramid) = match plane {
        Some(plane) => {
            let (candidates, pyramid) = detect(context, Layer::from_image(plane), &area, options)?;
            (
                select_and_orient(context, &pyramid, &candidates, &area, options)?,
                pyramid,
            )
        }
        None => (Vec::new(), Pyramid::default()),
    };
    let descriptors = match options.descriptor {
        Descriptor::Sift => sift::describe(context, &pyramid, &regions)?.into(),
        Descriptor::Orb => binary::describe(context, &pyramid, &regions)?.into(),
        Descriptor::Differential => differential::describe(context, &pyramid, &regions)?.into(),
        Descriptor::ColorMoments => {
            drop(pyramid);
            let pyramids = match regions.is_empty() {
                true => Default::default(),
                false => build_color_pyramids(context, options.channels.unwrap_or([image; 3]))?,
            };
            color_moments::describe(context, &pyramids, &regions)?.into()
        }
    };
    Ok(Features {
        regions,
        descriptors,
    })
}

/// Selects at most `max_features` regions and assigns their orientations.
fn select_and_orient(
    context: &Context,
    pyramid: &Pyramid,
    candidates: &Candidates,
    area: &DetectionArea,
    options: &Options,
) -> Result<Vec<Region>> {
    let selected = select::select_bucketed(context, candidates, area, options.max_features)?;
    match options.method {
        _ if options.is_upright => {
            let scaling = [
                UPRIGHT_MEASUREMENT_SCALE,
                0.0,
                0.0,
                UPRIGHT_MEASUREMENT_SCALE,
            ];
            Ok(selected
                .iter()
                .map(|region| region.transformed(scaling))
                .collect())
        }
        Method::EdgeRegions => Ok(selected),
        Method::Orb | Method::Harris => {
            orientation::assign_by_intensity_centroid(context, pyramid, &selected)
        }
        _ => {
            let oriented = orientation::assign_by_gradient_histogram(context, pyramid, &selected)?;
            select::select_bucketed(context, &vec![oriented], area, options.max_features)
        }
    }
}

/// Runs the detector. Also returns the pyramid that the descriptors sample.
fn detect(
    context: &Context,
    image: Layer,
    area: &DetectionArea,
    options: &Options,
) -> Result<(Candidates, Pyramid)> {
    let max_count = options.max_features;
    // Oversampled, because some detectors reject a part of their seeds.
    let max_seeds = max_count.saturating_add(max_count / 2 + 16);
    let build_full_pyramid = || build_half_octave_pyramid(context, &image, usize::MAX);
    match (options.method, options.descriptor) {
        (Method::Sift, _) => detect_blobs(context, image, Operator::DifferenceOfGaussians, options),
        (Method::HessianAffine, _) => {
            let (blobs, pyramid) = detect_blobs(context, image, Operator::Hessian, options)?;
            let blobs = select::select_bucketed(context, &blobs, area, max_seeds)?;
            Ok((
                vec![affine_shape::adapt(context, &pyramid, &blobs)?],
                pyramid,
            ))
        }
        (Method::Orb | Method::Harris, Descriptor::Differential) => {
            detect_multiscale_corners(context, &image, CORNER_SCALES, JET_RADIUS)
        }
        (Method::Orb, _) => {
            detect_multiscale_corners(context, &image, CORNER_SCALES, CORNER_RADIUS)
        }
        (Method::Harris, _) => detect_multiscale_corners(context, &image, 1, CORNER_RADIUS),
        (Method::Mser, _) => Ok((
            vec![detect_mser(context, &image.plane)?],
            build_full_pyramid()?,
        )),
        (Method::EdgeRegions, _) => {
            let pyramid = build_full_pyramid()?;
            // A corner gives several regions.
            let regions = edge_regions::detect(context, &pyramid, area, max_seeds / 4)?;
            Ok((vec![regions], pyramid))
        }
        (Method::IntensityRegions, _) => {
            let pyramid = build_full_pyramid()?;
            let regions = intensity_regions::detect(context, &pyramid, area, max_seeds)?;
            Ok((vec![regions], pyramid))
        }
    }
}

/// Builds at most `max_layers` layers, half an octave apart.
fn build_half_octave_pyramid(
    context: &Context,
    image: &Layer,
    max_layers: usize,
) -> Result<Pyramid> {
    Pyramid::build_gaussian(
        context,
        image,
        SQRT_2,
        corners::DERIVATIVE_SIGMA,
        max_layers,
    )
}

fn build_color_pyramids(context: &Context, channels: [Pixels; 3]) -> Result<[Pyramid; 3]> {
    let [red, green, blue] = channels.map(|channel| {
        let image = Layer::from_image(channel.to_plane(context)?);
        build_half_octave_pyramid(context, &image, usize::MAX)
    });
    Ok([red?, green?, blue?])
}

fn detect_blobs(
    context: &Context,
    mut image: Layer,
    operator: Operator,
    options: &Options,
) -> Result<(Candidates, Pyramid)> {
    let max_count = options.max_features;
    let pixels = image.plane.width * image.plane.height;
    if pixels < MAX_UPSAMPLED_PIXELS && pixels / UPSAMPLING_PIXELS_PER_BLOB < max_count {
        // Assumes σ = 0.5 in the upsampled pixels, so that the first layers are still smoothed.
        image = Layer {
            sigma: image.sigma * 0.5,
            ..image.resized(context, 0.5)?
        };
    }
    let (mut regions, pyramid) = blobs::detect(context, image, operator, max_count)?;
    if options.scale_exponent != 0.0 {
        context.for_each(&mut regions, |group| {
            for region in group {
                let sigma = region.frame[0] / blobs::RADIUS_PER_SIGMA;
                region.response *= sigma.powf(options.scale_exponent);
            }
            Ok(())
        })?;
    }
    Ok((regions, pyramid))
}

fn detect_multiscale_corners(
    context: &Context,
    image: &Layer,
    scale_count: usize,
    radius: f32,
) -> Result<(Candidates, Pyramid)> {
    let pyramid = build_half_octave_pyramid(context, image, scale_count)?;
    let mut candidates = Vec::new();
    for layer in &pyramid.layers {
        candidates.append(&mut corners::detect(
            context,
            layer,
            Measure::Harris,
            radius,
        )?);
    }
    Ok((candidates, pyramid))
}

fn detect_mser(context: &Context, plane: &Plane) -> Result<Vec<Region>> {
    let options = mser::Options::for_image(plane.width, plane.height);
    let candidates = mser::detect(
        context,
        &plane.to_bytes(),
        plane.width,
        plane.height,
        &options,
    )?;
    let to_measurement_region = |region: &mser::Region| {
        let [[a, b], [c, d]] = region.frame;
        Region {
            center: region.center,
            frame: [a, b, c, d].map(|entry| entry * MSER_MEASUREMENT_SCALE),
            response: region.stability,
        }
    };
    Ok(candidates.iter().map(to_measurement_region).collect())
}
