//! Points on the earth, and areas that hold them.

use serde::Deserialize;

use crate::{FieldKind, Result, schema::invalid, value::sortable};

/// The mean radius, in metres. A sphere is wrong by at most half a percent.
const EARTH_RADIUS: f64 = 6_371_008.8;

/// In degrees.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Point {
    #[serde(alias = "latitude")]
    pub lat: f64,
    #[serde(alias = "lng", alias = "longitude")]
    pub lon: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Area {
    Circle {
        centre: Point,
        metres: f64,
    },
    /// It crosses the 180th meridian if its western edge has the greater longitude.
    Box {
        south_west: Point,
        north_east: Point,
    },
}

impl Point {
    pub fn new(lat: f64, lon: f64) -> Result<Self> {
        if !(lat.abs() <= 90.0 && lon.abs() <= 180.0) {
            return Err(invalid(format!(
                "latitude {lat} must be within ±90, and longitude {lon} within ±180"
            )));
        }
        Ok(Self { lat, lon })
    }

    /// It sorts by latitude, so a search need look only at a band of the index.
    pub(crate) fn encode(self) -> Vec<u8> {
        [sortable(self.lat), sortable(self.lon)].concat()
    }

    pub fn decode(form: &[u8]) -> Self {
        let [lat, lon] = [&form[..8], &form[8..]]
            .map(|it| FieldKind::Float.decode(it).as_f64().unwrap_or_default());
        Self { lat, lon }
    }

    /// Along a great circle.
    pub fn metres_to(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let cosines = self.lat.to_radians().cos() * other.lat.to_radians().cos();
        let chord = haversine(other.lat - self.lat) + cosines * haversine(other.lon - self.lon);
        2.0 * EARTH_RADIUS * chord.min(1.0).sqrt().asin()
    }
}

impl Area {
    pub fn contains(&self, point: Point) -> bool {
        match *self {
            Self::Circle { centre, metres } => centre.metres_to(point) <= metres,
            Self::Box { south_west, north_east } => {
                let (from_west, to_east) =
                    (point.lon >= south_west.lon, point.lon <= north_east.lon);
                (south_west.lat..=north_east.lat).contains(&point.lat)
                    && if south_west.lon <= north_east.lon {
                        from_west && to_east
                    } else {
                        from_west || to_east
                    }
            }
        }
    }

    /// No point of it is south of the first, or as far north as the second.
    pub(crate) fn latitudes(&self) -> [f64; 2] {
        const ROUNDING: f64 = 1e-9;
        let (south, north) = match *self {
            Self::Circle { centre, metres } => {
                let reach = (metres / EARTH_RADIUS).to_degrees();
                (centre.lat - reach, centre.lat + reach)
            }
            Self::Box { south_west, north_east } => (south_west.lat, north_east.lat),
        };
        [south - ROUNDING, north + ROUNDING]
    }
}
