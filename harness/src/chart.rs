//! A Helm chart for a test to install or render.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;

/// The chart `app`, in a temporary folder.
pub fn with_template(template: &str) -> Result<TempDir> {
    let chart = tempfile::tempdir()?;
    fs::create_dir(chart.path().join("templates"))?;
    fs::write(chart.path().join("templates/app.yaml"), template)?;
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")?;
    Ok(chart)
}
