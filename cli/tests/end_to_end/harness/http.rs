//! The daemon's HTTP endpoints, through curl.

use std::{collections::BTreeMap, process::Command};

use super::{Daemon, Run};

/// By series, spelled as in `esker_requests_total{class="get"}`.
#[derive(Debug)]
pub struct Metrics(pub BTreeMap<String, f64>);

impl Metrics {
    #[track_caller]
    pub fn get(&self, series: &str) -> f64 {
        *self.0.get(series).unwrap_or_else(|| panic!("{series} is not among {self:#?}"))
    }
}

impl Daemon {
    /// The status and the body. It needs `--http 127.0.0.1:0`.
    pub fn http(&self, path: &str, curl_flags: &[&str]) -> (u16, String) {
        let scheme =
            if self.log().contains("metrics at https://") { "https://" } else { "http://" };
        let url = format!("{scheme}{}{path}", self.logged_address(&format!("metrics at {scheme}")));
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "-w", "\n%{http_code}", &url]).args(curl_flags);
        let run = Run::of(curl.current_dir(self.path("")), "").ok();
        let (body, status) = run.stdout().rsplit_once('\n').unwrap();
        (status.parse().unwrap(), body.to_owned())
    }

    pub fn metrics(&self) -> Metrics {
        let (status, body) = self.http("/metrics", &[]);
        assert_eq!(status, 200, "{body}");
        let samples = body.lines().filter(|line| !line.starts_with('#'));
        let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
        Metrics(samples.map(|(series, value)| (series.into(), value.parse().unwrap())).collect())
    }
}
