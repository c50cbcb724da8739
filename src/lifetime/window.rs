//! Weekly maintenance windows.

use std::ops::Range;

use jiff::civil::{Date, Time, Weekday};
use jiff::{Timestamp, ToSpan, tz::TimeZone};

#[derive(Debug, Clone)]
pub struct Window {
    /// The days on which it opens.
    pub days: Vec<Weekday>,
    pub start: Time,
    /// On the next day, if it is not after `start`.
    pub end: Time,
    pub zone: TimeZone,
}

impl Window {
    /// The latest opening that began at or before `moment`.
    fn last_opening(&self, moment: Timestamp) -> Option<Range<Timestamp>> {
        let today = self.zone.to_datetime(moment).date();
        today.series(-1.day()).take(16).filter_map(|day| self.opening(day)).find(|opening| opening.start <= moment)
    }

    /// A time that daylight saving skips moves forward by the gap; of one that it repeats, the first counts.
    fn opening(&self, day: Date) -> Option<Range<Timestamp>> {
        if !self.days.contains(&day.weekday()) {
            return None;
        }
        let last_day = if self.end > self.start { day } else { day.tomorrow().ok()? };
        let start = self.zone.to_timestamp(day.to_datetime(self.start)).ok()?;
        let end = self.zone.to_timestamp(last_day.to_datetime(self.end)).ok()?;
        (start < end).then_some(start..end)
    }
}

/// If `moment` is outside every window: when the last one before it opened, and since when all have been closed.
pub fn last_before(windows: &[Window], moment: Timestamp) -> Option<Range<Timestamp>> {
    windows
        .iter()
        .filter_map(|window| window.last_opening(moment))
        .reduce(|a, b| a.start.max(b.start)..a.end.max(b.end))
        .filter(|opening| opening.end <= moment)
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    fn last(day: Weekday, start: i8, end: i8, moment: &str) -> Option<String> {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let window = Window { days: vec![day], start: time(start, 0, 0, 0), end: time(end, 0, 0, 0), zone };
        last_before(&[window], moment.parse().unwrap()).map(|open| format!("{} {}", open.start, open.end))
    }

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_it_opens() {
        assert_eq!(last(Weekday::Friday, 22, 4, "2027-01-09T02:59:59Z"), None);
        assert_eq!(
            last(Weekday::Friday, 22, 4, "2027-01-09T03:00:00Z").unwrap(),
            "2027-01-08T21:00:00Z 2027-01-09T03:00:00Z"
        );
    }

    #[test]
    fn windows_follow_daylight_saving() {
        let spring = "2027-03-29T00:00:00Z";
        assert_eq!(last(Weekday::Sunday, 2, 5, spring).unwrap(), "2027-03-28T01:00:00Z 2027-03-28T03:00:00Z");
        assert_eq!(last(Weekday::Sunday, 2, 3, spring).unwrap(), "2027-03-21T01:00:00Z 2027-03-21T02:00:00Z");
        let autumn = "2027-11-01T00:00:00Z";
        assert_eq!(last(Weekday::Sunday, 2, 5, autumn).unwrap(), "2027-10-31T00:00:00Z 2027-10-31T04:00:00Z");
    }
}
