use std::fmt;

use serde::{Deserialize, Serialize};

const DAY: i32 = 86_400;
const YEAR: i32 = 366 * DAY;
const DAYS_BEFORE_MONTH: [i32; 12] = [0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335];

/// A wall-clock second within a year. glog and c10 print no year, few logs print a zone, and
/// c10's fraction is out of step with its seconds, so none of the three is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Time(i32);

impl Time {
    pub fn new(month: u32, day: u32, hour: u32, minute: u32, second: u32) -> Option<Self> {
        let days = DAYS_BEFORE_MONTH.get(month.checked_sub(1)? as usize)?;
        let valid = (1..=31).contains(&day) && hour < 24 && minute < 60 && second < 62;
        valid.then(|| Self((days + day as i32) * DAY + (hour * 3600 + minute * 60 + second) as i32))
    }

    /// From seconds since 1970, in UTC. Every fourth year is a leap year until 2100.
    pub fn of_epoch(seconds: u64) -> Self {
        const DAYS_FROM_1968: u64 = 731;
        const FOUR_YEARS: u64 = 1461;
        const LEAP_DAY: u64 = 59;
        let in_cycle = (seconds / DAY as u64 + DAYS_FROM_1968) % FOUR_YEARS;
        let day = match in_cycle.checked_sub(366).map(|days| days % 365) {
            Some(day) => day + u64::from(day >= LEAP_DAY),
            None => in_cycle,
        };
        Self((day as i32 + 1) * DAY + (seconds % DAY as u64) as i32)
    }

    pub fn later(self, other: Self) -> Self {
        if other.since(self) > 0 { other } else { self }
    }

    /// `03-01 09:05:07`.
    pub fn with_date(self) -> String {
        let day = self.0 / DAY;
        let month = DAYS_BEFORE_MONTH
            .partition_point(|&before| before < day)
            .max(1);
        format!(
            "{month:02}-{:02} {self}",
            day - DAYS_BEFORE_MONTH[month - 1]
        )
    }

    /// Seconds from `earlier` to this time, by the shorter way round New Year.
    pub fn since(self, earlier: Self) -> i64 {
        let (seconds, year) = (i64::from(self.0) - i64::from(earlier.0), i64::from(YEAR));
        (seconds + year / 2).rem_euclid(year) - year / 2
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let second = self.0 % DAY;
        write!(
            f,
            "{:02}:{:02}:{:02}",
            second / 3600,
            second / 60 % 60,
            second % 60
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_since_1970_give_the_date() {
        let time = |seconds| Some(Time::of_epoch(seconds));
        assert_eq!(time(1_740_823_200), Time::new(3, 1, 10, 0, 0));
        assert_eq!(time(1_709_164_801), Time::new(2, 29, 0, 0, 1));
        assert_eq!(time(0), Time::new(1, 1, 0, 0, 0));
    }

    #[test]
    fn new_year_is_a_short_step() {
        let eve = Time::new(12, 31, 23, 59, 50).unwrap();
        let after = Time::new(1, 1, 0, 0, 5).unwrap();
        assert_eq!((after.since(eve), eve.since(after)), (15, -15));
        assert_eq!(eve.with_date(), "12-31 23:59:50");
    }
}
