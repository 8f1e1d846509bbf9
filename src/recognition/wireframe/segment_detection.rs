//! Line segment detection by region growing (cf. Burns et al. 1986; LSD, von Gioi et al. 2010). It
//! grows over subpixel edgels (Canny 1986; Devernay 1995), and has no a-contrario validation.

use super::segment::{Profile, Segment, find_overlaps};
use crate::error::Result;
use crate::image::{Plane, blur, gradients, resize};
use crate::recognition::outline::Point;
use crate::runtime::Context;

const BLUR_SIGMA: f32 = 1.1;
/// The gradient threshold: relative to the median magnitude, which estimates noise, and absolute.
const MIN_GRADIENT_TO_NOISE_RATIO: f32 = 2.0;
const MIN_GRADIENT: f32 = 0.002;
/// An edgel joins a segment within this cosine of its normal and this many pixels of its line.
const MIN_COSINE: f64 = 0.87;
const MAX_OFFSET: f64 = 1.0;
const MIN_EDGELS: usize = 8;
/// At half resolution, a gradient above this multiple of the threshold is already detected at full
/// resolution.
const MAX_WEAK_GRADIENT_RATIO: f32 = 5.0;
const MIN_WEAK_LENGTH: f64 = 24.0;

struct Edgel {
    pixel: usize,
    position: Point,
    normal: Point,
    magnitude: f32,
}

/// The moments of an incremental total-least-squares line fit.
#[derive(Default)]
struct LineFit {
    count: f64,
    sum: Point,
    second_moments: [f64; 3],
    normal_sum: Point,
}

impl LineFit {
    fn add(&mut self, point: &Edgel) {
        let (x, y) = (point.position.x, point.position.y);
        self.count += 1.0;
        self.sum += point.position;
        self.normal_sum += point.normal;
        for (moment, term) in self.second_moments.iter_mut().zip([x * x, x * y, y * y]) {
            *moment += term;
        }
    }

    /// The centroid and the normal. Below `MIN_EDGELS` points, the mean gradient is the better
    /// normal.
    fn solve_line(&self) -> (Point, Point) {
        let (mean, mean_gradient) = (self.sum / self.count, self.normal_sum.normalize());
        if self.count < MIN_EDGELS as f64 {
            return (mean, mean_gradient);
        }
        let [xx, xy, yy] = self.second_moments.map(|moment| moment / self.count);
        let (xx, xy, yy) = (
            xx - mean.x * mean.x,
            xy - mean.x * mean.y,
            yy - mean.y * mean.y,
        );
        // One step of inverse iteration suffices, since the eigenvalues are well separated.
        let normal = Point::new(
            yy * mean_gradient.x - xy * mean_gradient.y,
            xx * mean_gradient.y - xy * mean_gradient.x,
        );
        (mean, normal.try_normalize(0.0).unwrap_or(mean_gradient))
    }
}

/// The segments of an image with values from 0 to 1, longest first. Each is directed by its
/// contrast polarity.
pub fn detect_segments(context: &Context, image: &Plane) -> Result<Vec<Segment>> {
    if image.width.min(image.height) < MIN_EDGELS {
        return Ok(Vec::new());
    }
    let blurred = blur(context, image, BLUR_SIGMA)?;
    let mut segments = grow_segments(context, &blurred, f32::INFINITY)?;
    // The contrast between two similarly lit faces can be below the full-resolution noise level.
    let (half, origin) = resize(context, &blurred, 2.0)?;
    let origin = Point::new(origin[0].into(), origin[1].into());
    for coarse in grow_segments(
        context,
        &blur(context, &half, BLUR_SIGMA)?,
        MAX_WEAK_GRADIENT_RATIO,
    )? {
        let [start, end] = coarse.ends.map(|end| origin + 2.0 * end);
        let upscaled = Segment::new(start, end);
        if coarse.is_ridge() || upscaled.length < MIN_WEAK_LENGTH {
            continue;
        }
        let covered_length: f64 = find_overlaps(&upscaled, &segments, 4.0)
            .map(|each| each.length())
            .sum();
        if covered_length < 0.6 * upscaled.length {
            let fragments =
                find_overlaps(&upscaled, &segments, 2.5).filter(|each| each.segment_fraction > 0.8);
            for fragment in fragments
                .map(|each| each.segment)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
            {
                segments.swap_remove(fragment);
            }
            segments.push(Segment {
                profile: Profile::WeakStep,
                intensities: coarse.intensities,
                ..upscaled
            });
        }
    }
    segments.sort_by(|a, b| b.length.total_cmp(&a.length));
    Ok(segments)
}

/// The segments whose gradient magnitude is at most `max_gradient_ratio` times the threshold.
fn grow_segments(
    context: &Context,
    blurred: &Plane,
    max_gradient_ratio: f32,
) -> Result<Vec<Segment>> {
    let width = blurred.width;
    let mut points = detect_edgels(context, blurred, max_gradient_ratio)?;
    points.sort_by(|a, b| b.magnitude.total_cmp(&a.magnitude));
    const NONE: u32 = u32::MAX;
    let mut unassigned_edgels = vec![NONE; width * blurred.height];
    for (index, point) in points.iter().enumerate() {
        unassigned_edgels[point.pixel] = index as u32;
    }
    let (mut segments, mut members) = (Vec::new(), Vec::new());
    for (index, seed) in points.iter().enumerate() {
        if index % 4096 == 0 {
            context.check_cancelled()?;
        }
        if std::mem::replace(&mut unassigned_edgels[seed.pixel], NONE) == NONE {
            continue;
        }
        let mut fit = LineFit::default();
        fit.add(seed);
        members.clear();
        members.push(seed);
        let mut next = 0;
        while let Some(member) = members.get(next) {
            let (mean, normal) = fit.solve_line();
            // A 5×5 neighborhood bridges the gaps that noise leaves in a weak edge.
            let corner = member.pixel - 2 * width - 2;
            for pixel in (0..5).flat_map(|row| corner + row * width..corner + row * width + 5) {
                if let Some(point) = points.get(unassigned_edgels[pixel] as usize)
                    && point.normal.dot(&normal) > MIN_COSINE
                    && (point.position - mean).dot(&normal).abs() < MAX_OFFSET
                {
                    unassigned_edgels[pixel] = NONE;
                    fit.add(point);
                    members.push(point);
                }
            }
            next += 1;
        }
        if members.len() >= MIN_EDGELS {
            let (mean, normal) = fit.solve_line();
            let direction = Point::new(-normal.y, normal.x);
            let positions = members
                .iter()
                .map(|point| (point.position - mean).dot(&direction));
            let (low, high) = positions.fold((0.0, 0.0), |(low, high), position| {
                (position.min(low), position.max(high))
            });
            let [start, end] = [low - 0.5, high + 0.5].map(|position| mean + position * direction);
            segments.push(classify_profile(Segment::new(start, end), blurred));
        }
    }

    Ok(segments)
}

/// Samples the intensity on both sides. A step that vanishes 6 pixels out is a flank of a ridge.
fn classify_profile(segment: Segment, image: &Plane) -> Segment {
    let normal = Point::new(-segment.direction.y, segment.direction.x);
    let sample_intensity = |offset: f64| {
        let mut values = [0.15, 0.27, 0.38, 0.5, 0.62, 0.73, 0.85].map(|fraction| {
            let point =
                (segment.point_at(fraction * segment.length) + offset * normal).add_scalar(0.5);
            let [x, y] = [point.x, point.y].map(|position| position as usize);
            image.at(x.min(image.width - 1), y.min(image.height - 1))
        });
        f64::from(*values.select_nth_unstable_by(3, f32::total_cmp).1)
    };
    let [near, far] = [1.3, 6.0].map(|offset| sample_intensity(offset) - sample_intensity(-offset));
    Segment {
        profile: if far / near < 0.25 {
            Profile::Ridge
        } else {
            Profile::Step
        },
        intensities: [sample_intensity(-2.5), sample_intensity(2.5)],
        ..segment
    }
}

/// Non-maximum suppression with subpixel interpolation, at least two pixels from the border.
fn detect_edgels(context: &Context, image: &Plane, max_gradient_ratio: f32) -> Result<Vec<Edgel>> {
    let (width, height) = (image.width, image.height);
    let [gradient_x, gradient_y] = gradients(context, image)?;
    let magnitudes = Plane::from_rows(context, width, height, 0, |y, row, _| {
        for (out, (a, b)) in row[..width]
            .iter_mut()
            .zip(gradient_x.row(y).iter().zip(gradient_y.row(y)))
        {
            *out = (a * a + b * b).sqrt();
        }
    })?;
    let rows = (0..height).step_by(5).map(|y| &magnitudes.row(y)[..width]);
    let mut sample: Vec<f32> = rows
        .flat_map(|row| row.iter().step_by(5))
        .copied()
        .collect();
    let middle = sample.len() / 2;
    let median = *sample.select_nth_unstable_by(middle, f32::total_cmp).1;
    let threshold = MIN_GRADIENT.max(MIN_GRADIENT_TO_NOISE_RATIO * median);
    let mut points = Vec::new();
    for y in 2..height - 2 {
        context.check_cancelled()?;
        for (x, &magnitude) in magnitudes.row(y)[..width - 2].iter().enumerate().skip(2) {
            if magnitude < threshold || magnitude > max_gradient_ratio * threshold {
                continue;
            }
            let gradient = Point::new(gradient_x.at(x, y).into(), gradient_y.at(x, y).into());
            let (right, down) = if gradient.x.abs() > gradient.y.abs() {
                (1, 0)
            } else {
                (0, 1)
            };
            let (before, after) = (
                magnitudes.at(x - right, y - down),
                magnitudes.at(x + right, y + down),
            );
            if magnitude > before && magnitude >= after {
                let subpixel_offset =
                    f64::from(0.5 * (after - before) / (2.0 * magnitude - before - after));
                points.push(Edgel {
                    pixel: y * width + x,
                    position: Point::new(
                        x as f64 + subpixel_offset * right as f64,
                        y as f64 + subpixel_offset * down as f64,
                    ),
                    normal: gradient / f64::from(magnitude),
                    magnitude,
                });
            }
        }
    }
    Ok(points)
}
