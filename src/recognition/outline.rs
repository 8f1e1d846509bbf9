//! Closed polygons: contour tracing, point-in-polygon tests and convex hulls.

use nalgebra::Vector2;

use crate::error::Result;
use crate::runtime::Context;

pub type Point = Vector2<f64>;

const CHUNK_LENGTH: usize = 64;

/// Twice the signed area of the triangle; positive in the orientation from the x axis to the y
/// axis.
#[inline]
pub fn orient_2d(a: Point, b: Point, c: Point) -> f64 {
    (b - a).perp(&(c - a))
}

fn signed_area(outline: &[Point]) -> f64 {
    let fan = outline
        .windows(2)
        .map(|edge| orient_2d(outline[0], edge[0], edge[1]));
    fan.sum::<f64>() / 2.0
}

/// Whether `point` is inside the closed outline, by the even-odd rule.
pub fn contains_point(outline: &[Point], point: Point) -> bool {
    let edges = outline.iter().zip(outline.iter().cycle().skip(1));
    let crosses = |&(&a, &b): &(&Point, &Point)| {
        (a.y > point.y) != (b.y > point.y) && (orient_2d(a, b, point) > 0.0) == (b.y > a.y)
    };
    edges.filter(crosses).count() % 2 == 1
}

/// How far `point` lies outside the closed outline; 0 inside.
pub fn compute_outside_distance(outline: &[Point], point: Point) -> f64 {
    if contains_point(outline, point) {
        return 0.0;
    }
    let edges = outline.iter().zip(outline.iter().cycle().skip(1));
    let squared = |(a, b): (&Point, &Point)| {
        let along = (point - a).dot(&(b - a)) / (b - a).norm_squared().max(1e-12);
        (a.lerp(b, along.clamp(0.0, 1.0)) - point).norm_squared()
    };
    edges.map(squared).fold(f64::INFINITY, f64::min).sqrt()
}

/// The outer contour of the largest 8-connected region of positive `to_level`, by crack following
/// with linear interpolation of the zero crossing. Its signed area is positive; it is empty if
/// there is no region. `is_positive` tests that level without converting the pixel.
pub fn trace_largest_region<T: Copy>(
    context: &Context,
    pixels: &[T],
    width: usize,
    to_level: impl Fn(T) -> f32,
    is_positive: impl Fn(T) -> bool,
) -> Result<Vec<Point>> {
    let height = pixels.len().checked_div(width).unwrap_or(0);
    let get_pixel = |[x, y]: [isize; 2]| {
        let is_in_bounds = (x as usize) < width && (y as usize) < height;
        is_in_bounds.then(|| pixels[y as usize * width + x as usize])
    };
    let get_level = |position| get_pixel(position).map(&to_level);
    let is_inside = |position| get_pixel(position).is_some_and(&is_positive);
    let (mut largest, mut largest_area) = (Vec::new(), 0.0);
    let mut boundary = Vec::new();
    let mut top_pixels: Vec<usize> = (0..width).filter(|&x| is_inside([x as isize, 0])).collect();
    for row in 1..height {
        if row % 256 == 0 {
            context.check_cancelled()?;
        }
        let (above, current) = pixels[(row - 1) * width..][..2 * width].split_at(width);
        let is_top = |(&current, &above): (&T, &T)| is_positive(current) & !is_positive(above);
        let mut add_top_pixels = |start: usize, current: &[T], above: &[T]| {
            let columns = (current.iter().zip(above).enumerate()).filter(|&(_, pair)| is_top(pair));
            top_pixels.extend(columns.map(|(column, _)| row * width + start + column));
        };
        let (chunks, remainder) = current.as_chunks::<CHUNK_LENGTH>();
        let (above_chunks, above_remainder) = above.as_chunks::<CHUNK_LENGTH>();
        for (chunk, (current, above)) in chunks.iter().zip(above_chunks).enumerate() {
            // Chunks are tested without branching, since few contain a top boundary pixel.
            if (current.iter().zip(above)).fold(false, |any, pair| any | is_top(pair)) {
                add_top_pixels(chunk * CHUNK_LENGTH, current, above);
            }
        }
        add_top_pixels(width - remainder.len(), remainder, above_remainder);
    }
    let mut is_top_traced = vec![false; top_pixels.len()];
    for (count, &index) in top_pixels.iter().enumerate() {
        if count % 4096 == 0 {
            context.check_cancelled()?;
        }
        if is_top_traced[count] {
            continue;
        }
        // Follows the cracks between a foreground pixel and its neighbor in the direction
        // `outward`.
        let start = (
            [(index % width) as isize, (index / width) as isize],
            [0, -1],
        );
        let ([mut x, mut y], mut outward) = start;
        boundary.clear();
        loop {
            if outward == [0, -1]
                && let Ok(top) = top_pixels.binary_search(&(y as usize * width + x as usize))
            {
                is_top_traced[top] = true;
            }
            let inner_level = get_level([x, y]).unwrap_or(0.0);
            let outer_level = get_level([x + outward[0], y + outward[1]]);
            let crossing = f64::from(
                outer_level.map_or(0.5, |outer_level| inner_level / (inner_level - outer_level)),
            );
            boundary.push(Point::new(
                x as f64 + crossing * outward[0] as f64,
                y as f64 + crossing * outward[1] as f64,
            ));
            let forward = [-outward[1], outward[0]];
            if is_inside([x + forward[0] + outward[0], y + forward[1] + outward[1]]) {
                (x, y) = (x + forward[0] + outward[0], y + forward[1] + outward[1]);
                outward = [-forward[0], -forward[1]];
            } else if is_inside([x + forward[0], y + forward[1]]) {
                (x, y) = (x + forward[0], y + forward[1]);
            } else {
                outward = forward;
            }
            if ([x, y], outward) == start {
                break;
            }
        }
        let area = signed_area(&boundary);
        if area > largest_area {
            largest_area = area;
            std::mem::swap(&mut largest, &mut boundary);
        }
    }
    Ok(largest)
}

/// The indices of the convex hull's vertices, positively oriented (monotone chain; Andrew 1979).
pub fn convex_hull(points: &[Point]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..points.len()).collect();
    order.sort_by(|&i, &j| {
        let (a, b) = (points[i], points[j]);
        a.x.total_cmp(&b.x).then(a.y.total_cmp(&b.y))
    });
    let mut hull = Vec::new();
    for _ in 0..2 {
        let mut chain: Vec<usize> = Vec::new();
        for &next in &order {
            while let [.., a, b] = chain[..]
                && orient_2d(points[a], points[b], points[next]) <= 0.0
            {
                chain.pop();
            }
            chain.push(next);
        }
        chain.pop();
        hull.append(&mut chain);
        order.reverse();
    }
    hull
}
