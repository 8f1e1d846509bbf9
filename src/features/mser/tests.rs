use super::moments::Moments;
use super::*;
use crate::runtime::Random;

/// The moments of each 4-connected component at or below `level`, by a plain flood fill.
fn find_reference_components(pixels: &[u8], width: usize, level: u8) -> Vec<Moments> {
    let mut unvisited: Vec<bool> = pixels.iter().map(|&value| value <= level).collect();
    let mut actual = Vec::new();
    for start in 0..pixels.len() {
        let (mut sums, mut stack) = (Moments::default(), vec![start]);
        while let Some(index) = stack.pop() {
            if index < unvisited.len() && std::mem::take(&mut unvisited[index]) {
                let (x, y) = (index % width, index / width);
                sums.add(&Moments::from_pixel(x as u64, y as u64));
                stack.extend([index.wrapping_sub(width), index + width]);
                stack.extend((x > 0).then(|| index - 1));
                stack.extend((x + 1 < width).then_some(index + 1));
            }
        }
        actual.extend((sums.area > 0).then_some(sums));
    }
    actual
}

#[test]
fn components_match_flood_fill_at_every_level() {
    let context = Context::new(Some(1));
    for (width, height, step) in [(37, 23, 1), (19, 31, 51), (1, 40, 17), (40, 1, 17)] {
        let mut random = Random::new(7, step as u64);
        let pixels: Vec<u8> = (0..width * height)
            .map(|_| (random.next_index(255 / step + 1) * step) as u8)
            .collect();
        let order = SortedPixels::new(&context, &pixels, width, false).unwrap();
        let mut components = Components::new(&order, 3);
        let mut large = Vec::new();
        for level in 0..u8::MAX {
            components.add_level(&context, &order, level).unwrap();
            large.extend(components.newly_large());
            let roots = large.iter().filter_map(|&c| components.moments_if_root(c));
            let actual: Vec<Moments> = roots.copied().collect();
            let mut expected = find_reference_components(&pixels, width, level);
            expected.retain(|sums| sums.area >= 3);
            assert_eq!(actual.len(), expected.len());
            assert!(expected.iter().all(|sums| actual.contains(sums)));
        }
    }
}

#[test]
fn detect_returns_each_synthetic_ellipse_once() {
    let (width, height) = (200, 120);
    let ellipses = [
        ([50.3, 60.6], [[20.0, 6.0], [6.0, 12.0]], 20),
        ([140.0, 55.5], [[9.0, -4.0], [-4.0, 25.0]], 230),
    ];
    let intensity = |index: usize| {
        let inside = ellipses.iter().find(|(center, [[a, b], [_, d]], _)| {
            let x = (index % width) as f32 - center[0];
            let y = (index / width) as f32 - center[1];
            (d * x - b * y).hypot(a * y - b * x) <= a * d - b * b
        });
        inside.map_or(128, |ellipse| ellipse.2)
    };
    let pixels: Vec<u8> = (0..width * height).map(intensity).collect();
    let options = Options::for_image(width, height);
    let regions = detect(&Context::new(None), &pixels, width, height, &options).unwrap();
    assert_eq!(regions.len(), 2);
    for (region, (center, frame, intensity)) in regions.iter().zip(ellipses) {
        assert_eq!(region.bright, intensity > 128);
        assert!(region.stability > 0.9);
        let is_close = |a: &[f32], b: &[f32], tolerance| {
            a.iter().zip(b).all(|(a, b)| (a - b).abs() < tolerance)
        };
        assert!(is_close(&region.center, &center, 0.15));
        assert!(is_close(
            region.frame.as_flattened(),
            frame.as_flattened(),
            1.0
        ));
    }
}

#[test]
fn detect_returns_no_regions_for_tiny_images() {
    for (width, height) in [(0, 0), (1, 1), (5, 0), (3, 2)] {
        let options = Options::for_image(width, height);
        let pixels = vec![9; width * height];
        let regions = detect(&Context::new(None), &pixels, width, height, &options);
        assert!(regions.unwrap().is_empty());
    }
}
