//! A region's area and moments, and the ellipse that they define.

/// Sums over pixels. They may wrap: only the centered sums need to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moments {
    pub area: u64,
    x: u64,
    y: u64,
    xx: u64,
    xy: u64,
    yy: u64,
}

impl Moments {
    #[inline(always)]
    pub fn from_pixel(x: u64, y: u64) -> Self {
        Self {
            area: 1,
            x,
            y,
            xx: x * x,
            xy: x * y,
            yy: y * y,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, other: &Self) {
        self.area += other.area;
        self.x += other.x;
        self.y += other.y;
        self.xx = self.xx.wrapping_add(other.xx);
        self.xy = self.xy.wrapping_add(other.xy);
        self.yy = self.yy.wrapping_add(other.yy);
    }

    /// The center, and the symmetric map from the unit disc to the ellipse of equal moments.
    pub fn ellipse(&self) -> ([f32; 2], [[f32; 2]; 2]) {
        let area = self.area as f64;
        // Centering on an integer pixel first avoids cancellation far from the origin.
        let covariance = |product: u64, a: u64, b: u64| {
            let (a0, b0) = (a / self.area, b / self.area);
            let (a_remainder, b_remainder) = (a % self.area, b % self.area);
            let centered = product.wrapping_sub(a0.wrapping_mul(b).wrapping_add(b0 * a_remainder));
            centered as i64 as f64 / area
                - (a_remainder as f64 / area) * (b_remainder as f64 / area)
        };
        // A pixel is a unit square, with variance 1/12.
        let xx = covariance(self.xx, self.x, self.x) + 1.0 / 12.0;
        let yy = covariance(self.yy, self.y, self.y) + 1.0 / 12.0;
        let xy = covariance(self.xy, self.x, self.y);
        // The unit disc has variance 1/4, so the frame is twice the covariance's square root.
        let sqrt_determinant = (xx * yy - xy * xy).max(0.0).sqrt();
        let scale = 2.0 / (xx + yy + 2.0 * sqrt_determinant).sqrt();
        let frame = [[xx + sqrt_determinant, xy], [xy, yy + sqrt_determinant]];
        (
            [self.x, self.y].map(|sum| (sum as f64 / area) as f32),
            frame.map(|row| row.map(|entry| (entry * scale) as f32)),
        )
    }
}
