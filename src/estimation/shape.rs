//! A shape at the caller's threshold, which may be under its noise.

use super::curved_shape::fit_among_flats;
use crate::error::Result;
use crate::models::Problem;
use crate::ransac::{Fit, Options, Status};
use crate::runtime::Context;

pub struct ShapeFit {
    pub fit: Fit,
    /// The same model at the scale of its noise, if it is significant only there.
    pub coarse: Option<Fit>,
}

impl From<Fit> for ShapeFit {
    fn from(fit: Fit) -> Self {
        Self { fit, coarse: None }
    }
}

/// A shape must stand out from the shell around it, which it cannot within a threshold under its
/// noise. Its significance is then that at the scale of the noise.
pub fn fit_shape(context: &Context, problem: Problem, options: &Options) -> Result<ShapeFit> {
    let deadline = options.compute_deadline();
    let fit = fit_among_flats(context, problem, options)?;
    let is_significant = fit.log10_false_alarms <= options.max_false_alarms.log10();
    if options.threshold.is_none() || fit.status != Status::NoConsensus || is_significant {
        return Ok(fit.into());
    }
    let automatic_options = Options {
        threshold: None,
        ..options.with_deadline(deadline)
    };
    let coarse = fit_among_flats(context, problem, &automatic_options)?;
    if coarse.status != Status::Ok || coarse.threshold <= fit.threshold {
        return Ok(fit.into());
    }
    // A refinement within the threshold would only follow the noise.
    let validation_options = Options {
        initial: Some(&coarse.model),
        keep_initial: true,
        max_false_alarms: f64::INFINITY,
        ..*options
    };
    let validated = problem
        .fit(context, &validation_options)?
        .with_search_of(&fit);
    Ok(ShapeFit {
        fit: Fit {
            log10_false_alarms: coarse.log10_false_alarms,
            ..validated
        },
        coarse: Some(coarse),
    })
}
