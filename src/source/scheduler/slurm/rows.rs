//! The rows that `sacct` and `squeue` print, and the jobs that they describe. It must not run any command.

use std::collections::{BTreeMap, BTreeSet};

use super::hostlist;

/// No name, path or command line holds it.
pub const SEPARATOR: char = '\x1f';
/// The name of the steps that we start, which are no part of the job's work.
pub const OUR_STEP: &str = "crashdive";

/// Each Slurm is asked for those that it knows.
pub const ACCOUNTING_FIELDS: [&str; 22] = [
    "JobID",
    "JobIDRaw",
    "JobName",
    "User",
    "State",
    "Reason",
    "NodeList",
    "FailedNode",
    "NTasks",
    "Submit",
    "Start",
    "End",
    "Timelimit",
    "ReqMem",
    "MaxRSS",
    "MaxRSSNode",
    "MaxRSSTask",
    "WorkDir",
    "SubmitLine",
    "StdOut",
    "StdErr",
    "ExitCode",
];
pub const QUEUE_FIELDS: [&str; 18] = [
    "JobID",
    "ArrayJobID",
    "ArrayTaskID",
    "HetJobID",
    "HetJobOffset",
    "Name",
    "UserName",
    "State",
    "Reason",
    "NodeList",
    "WorkDir",
    "StdOut",
    "StdErr",
    "SubmitTime",
    "TimeLimit",
    "exit_code",
    "NumTasks",
    "RestartCnt",
];

/// A job's attempt, or a step, with `sacct`'s names for its fields.
#[derive(Clone, Debug, Default)]
pub struct Row(BTreeMap<&'static str, String>);

/// One attempt of a job, or of one component of a heterogeneous job.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    pub job: Row,
    pub steps: Vec<Row>,
}

/// A job's components by their offset, each with its attempts in order. None is empty.
pub type History = BTreeMap<u32, Vec<Allocation>>;

impl Row {
    /// Empty where Slurm has no value, however it says so.
    pub fn get(&self, field: &str) -> &str {
        match self.0.get(field).map_or("", String::as_str) {
            "N/A" | "n/a" | "(null)" | "None" | "None assigned" | "Unknown" => "",
            value => value,
        }
    }

    fn set(&mut self, field: &'static str, value: &str) {
        self.0.insert(field, value.to_owned());
    }

    /// Without the `by UID` of a cancel.
    pub fn state(&self) -> &str {
        self.get("State").split(' ').next().unwrap_or_default()
    }

    /// `batch`, `extern` or a number. Empty for a job.
    pub fn step(&self) -> &str {
        self.get("JobID")
            .split_once('.')
            .map_or("", |(_, step)| step)
    }

    pub fn nodes(&self) -> Vec<String> {
        hostlist::expand(self.get("NodeList"))
    }

    /// The exit code and the signal.
    pub fn exit(&self) -> (i64, u8) {
        let (code, signal) = self.get("ExitCode").split_once(':').unwrap_or_default();
        (code.parse().unwrap_or(0), signal.parse().unwrap_or(0))
    }

    pub fn is_waiting(&self) -> bool {
        matches!(
            self.state(),
            "PENDING" | "REQUEUE_HOLD" | "REQUEUE_FED" | "SPECIAL_EXIT" | "RESV_DEL_HOLD"
        )
    }

    /// Whether it holds its nodes.
    pub fn is_active(&self) -> bool {
        matches!(
            self.state(),
            "RUNNING"
                | "COMPLETING"
                | "CONFIGURING"
                | "SUSPENDED"
                | "STOPPED"
                | "SIGNALING"
                | "STAGE_OUT"
        )
    }
}

/// A command line may hold line ends, so a row ends only once it has all its fields.
pub fn parse(text: &str, fields: &[&'static str]) -> Vec<Row> {
    let mut rows = Vec::new();
    let (mut start, mut end, mut separators) = (0, 0, 0);
    for line in text.split_inclusive('\n') {
        end += line.len();
        separators += line.matches(SEPARATOR).count();
        if separators + 1 >= fields.len() {
            let values = text[start..end].split(SEPARATOR);
            let values = values.map(|value| value.trim().to_owned());
            rows.push(Row(fields.iter().copied().zip(values).collect()));
        }
        if separators == 0 || separators + 1 >= fields.len() {
            (start, separators) = (end, 0);
        }
    }
    rows
}

/// A row of `squeue` as `sacct` would print it.
pub fn from_queue(mut row: Row) -> Row {
    let raw = row.get("JobID").to_owned();
    let id = match (row.get("ArrayTaskID"), row.get("HetJobOffset")) {
        ("", "") => raw.clone(),
        ("", offset) => format!("{}+{offset}", row.get("HetJobID")),
        (index, _) => format!("{}_{index}", row.get("ArrayJobID")),
    };
    // As `wait` gives it.
    let status: u32 = row.get("exit_code").parse().unwrap_or(0);
    row.set(
        "ExitCode",
        &format!("{}:{}", (status >> 8) & 0xff, status & 0x7f),
    );
    row.set("JobID", &id);
    row.set("JobIDRaw", &raw);
    let renamed = [
        ("Name", "JobName"),
        ("UserName", "User"),
        ("SubmitTime", "Submit"),
        ("TimeLimit", "Timelimit"),
    ];
    for (theirs, ours) in renamed {
        let value = row.0.remove(theirs).unwrap_or_default();
        row.0.insert(ours, value);
    }
    row
}

/// `8841+1.0` is of job 8841 and component 1. Each element of an array is a job.
fn job_and_component(id: &str) -> (&str, u32) {
    let id = id.split('.').next().unwrap_or(id);
    let (job, offset) = id.split_once('+').unwrap_or((id, "0"));
    (job, offset.parse().unwrap_or(0))
}

/// The jobs by their ids. The controller knows the present better than the accounting, which lags.
pub fn histories(accounted: Vec<Row>, queued: Vec<Row>) -> BTreeMap<String, History> {
    let mut jobs = BTreeMap::<String, History>::new();
    let elements = queued.iter().filter(|row| row.get("JobID").contains('_'));
    let raw_ids: BTreeSet<_> = elements.map(|row| row.get("JobIDRaw")).collect();
    for row in accounted {
        let id = row.get("JobID").to_owned();
        let (ids, component) = job_and_component(&id);
        // If the accounting hears of an element's end before its start, it lists a nameless job for a while.
        if raw_ids.contains(ids) {
            continue;
        }
        // The elements of an array that have not started share a row.
        for job in hostlist::expand(ids) {
            let mut row = row.clone();
            if row.step().is_empty() {
                if job != ids {
                    row.set("JobID", &job);
                }
                add_attempt(
                    jobs.entry(job).or_default().entry(component).or_default(),
                    row,
                );
            } else if let Some(attempt) = (jobs.get_mut(&job))
                .and_then(|history| history.get_mut(&component)?.last_mut())
                .filter(|_| row.get("JobName") != OUR_STEP)
            {
                attempt.steps.push(row);
            }
        }
    }
    for row in queued {
        let (job, component) = job_and_component(row.get("JobID"));
        let history = jobs.entry(job.to_owned()).or_default();
        update(history.entry(component).or_default(), row);
    }
    jobs
}

fn add_attempt(attempts: &mut Vec<Allocation>, job: Row) {
    // Ids are used again, so an earlier row may be a stranger's.
    let is_same = |known: &Allocation| {
        (["User", "JobName"].iter()).all(|field| known.job.get(field) == job.get(field))
    };
    attempts.retain(|known| is_same(known) && !known.job.is_waiting());
    let steps = Vec::new();
    attempts.push(Allocation { job, steps });
}

fn update(attempts: &mut Vec<Allocation>, queued: Row) {
    // A requeue gives the job a new time of submission.
    let is_known = |last: &&mut Allocation| {
        last.job.is_waiting() || last.job.get("Submit") >= queued.get("Submit")
    };
    let Some(Allocation { job, .. }) = attempts.last_mut().filter(is_known) else {
        if let Some(stale) = attempts.last_mut().filter(|last| last.job.is_active()) {
            stale.job.set("State", "REQUEUED");
        }
        let (job, steps) = (queued, Vec::new());
        return attempts.push(Allocation { job, steps });
    };
    let is_same_state = job.state() == queued.state();
    let is_running = queued.is_active();
    for (field, value) in queued.0 {
        let is_news = match field {
            "State" | "ExitCode" => !is_same_state,
            "Reason" | "JobIDRaw" => true,
            // Until it has heard of the job's start, the accounting has its first step's nodes.
            "NodeList" => is_running || job.get(field).is_empty(),
            _ => job.get(field).is_empty(),
        };
        if is_news {
            job.0.insert(field, value);
        }
    }
}

/// Where Slurm has not recorded which node failed.
pub fn name_failed_node(job: &mut Row, nodes: &[&str]) {
    job.set("FailedNode", &nodes.join(","));
}

/// Where Slurm has forgotten where the output went.
pub fn add_script(job: &mut Row, script: &str) {
    job.set("Script", script);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str, fields: &[&'static str]) -> Vec<Row> {
        parse(&text.replace('|', &SEPARATOR.to_string()), fields)
    }

    #[test]
    fn an_element_that_the_accounting_knows_only_by_its_raw_id_is_no_other_job() {
        let accounted = rows(
            "1|lm|COMPLETED\n2_0|array|COMPLETED\n2|allocation|FAILED\n2.batch|batch|FAILED\n",
            &["JobID", "JobName", "State"],
        );
        let queued = rows(
            "3|2|0|array|COMPLETED\n2|2|1|array|FAILED\n",
            &["JobID", "ArrayJobID", "ArrayTaskID", "Name", "State"],
        );
        let jobs = histories(accounted, queued.into_iter().map(from_queue).collect());
        assert_eq!(Vec::from_iter(jobs.keys()), ["1", "2_0", "2_1"]);
        assert_eq!(jobs["2_1"][&0][0].job.state(), "FAILED");
    }
}
