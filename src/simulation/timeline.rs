//! The story of one run, printed line by line for whoever debugs a seed.

use std::{fmt::Arguments, time::Duration};

#[derive(Clone, Copy)]
pub enum Timeline {
    Off,
    Everything,
    /// The lines about this app, and those about no app.
    OneApp(usize),
}

impl Timeline {
    pub fn note(self, elapsed: Duration, text: Arguments) {
        if !matches!(self, Self::Off) {
            println!("{:9.3} {text}", elapsed.as_secs_f64());
        }
    }

    pub fn note_app(self, elapsed: Duration, app: usize, text: Arguments) {
        if self.shows(app) {
            self.note(elapsed, format_args!("app{app}: {text}"));
        }
    }

    pub fn shows(self, app: usize) -> bool {
        match self {
            Self::Off => false,
            Self::Everything => true,
            Self::OneApp(shown) => shown == app,
        }
    }
}
