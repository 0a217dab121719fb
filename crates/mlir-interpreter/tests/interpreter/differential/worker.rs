//! Judges cases in a child process, so that a crash or a hang is only a verdict.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use super::judge::{Judge, Setting, Verdict};
use crate::case::Case;

const IS_CHILD: &str = "MLIR_JUDGE_WORKER";
/// Marks an answer among whatever else the child prints.
const ANSWER: &str = "\u{1}";
const PATIENCE: Duration = Duration::from_secs(30);

/// In the child, answers requests until there are no more. Each ends with a zero byte.
pub fn serve_if_asked() -> bool {
    if std::env::var_os(IS_CHILD).is_none() {
        return false;
    }
    let mut judge: Option<Judge> = None;
    for request in std::io::stdin().lock().split(0) {
        let request = String::from_utf8(request.unwrap()).unwrap();
        let (setting, case) = request.split_once('\n').unwrap();
        let case = Case::parse(case);
        let judge = match &mut judge {
            Some(judge) if judge.case == case => judge,
            other => other.insert(Judge::new(case)),
        };
        let verdict = judge.verdict(Setting::all()[setting.parse::<usize>().unwrap()]);
        println!("{ANSWER}{}", verdict.to_string().replace('\n', ANSWER));
    }
    true
}

#[derive(Default)]
pub struct Worker(Option<Running>);

struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    /// Runs the calling test again, as a child.
    fn start() -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = Command::new(std::env::current_exe().unwrap())
            .args([
                std::thread::current().name().unwrap(),
                "--exact",
                "--include-ignored",
                "--nocapture",
                "--quiet",
            ])
            .env(IS_CHILD, "1")
            // With glibc, memory that is new or freed then never holds the right values by luck.
            .env("MALLOC_PERTURB_", "165")
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Self { child, lines }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if the child is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Worker {
    pub fn judge(&mut self, case: &Case, setting: Setting) -> Verdict {
        let mut running = self.0.take().unwrap_or_else(Running::start);
        let setting = Setting::all()
            .iter()
            .position(|&other| other == setting)
            .unwrap();
        // A child that has died shows below, as the end of its output.
        let _ = running
            .child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(format!("{setting}\n{case}\0").as_bytes());
        let mut printed = String::new();
        loop {
            match running.lines.recv_timeout(PATIENCE) {
                Ok(line) => match line.split_once(ANSWER) {
                    Some((_, answer)) => {
                        let verdict = Verdict::parse(&answer.replace(ANSWER, "\n"));
                        // A kernel that went wrong may have damaged the child's memory.
                        let is_suspect = matches!(&verdict, Verdict::Failed(why) if why.starts_with(super::judge::UNNOTICED));
                        self.0 = (!is_suspect).then_some(running);
                        return verdict;
                    }
                    // The child names each stage as it starts, for the sake of a crash.
                    None if line.starts_with("while ") => printed = format!(" {line}"),
                    None => printed += &format!("\n{line}"),
                },
                Err(RecvTimeoutError::Timeout) => return Verdict::Failed(format!("hang{printed}")),
                Err(RecvTimeoutError::Disconnected) => {
                    return Verdict::Failed(format!(
                        "crash, {}{printed}",
                        running.child.wait().unwrap()
                    ));
                }
            }
        }
    }
}
