//! A scratch folder and the programs that run in it. Both go when this process does, however it ends.

use std::{
    fs,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        Mutex,
        atomic::{AtomicU16, Ordering},
    },
};

pub struct Sandbox {
    folder: PathBuf,
    /// Leads the process group, and so keeps its id from being reused.
    leader: Child,
    /// Waits for its input to close, then ends the group and removes the folder.
    janitor: Mutex<Child>,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("drainguard-").tempdir().unwrap().keep();
        let quiet = |command: &mut Command| {
            command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        let leader = quiet(Command::new("sleep").arg("2147483647").stdin(Stdio::null()));
        let script = r#"cat; kill -9 -"$0"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let janitor =
            quiet(Command::new("sh").args(["-c", script, &leader.id().to_string()]).arg(&folder).stdin(Stdio::piped()));
        Self { folder, leader, janitor: Mutex::new(janitor) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// A command that finds no cluster and no settings of the user's.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("HOME", &self.folder).env("KUBECONFIG", self.path("kubeconfig"));
        command
    }

    pub fn spawn(&self, command: &mut Command, log: &str) -> Process {
        let log = fs::File::options().create(true).append(true).open(self.path(log)).unwrap();
        command
            .process_group(self.leader.id().cast_signed())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        Process(command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())))
    }

    pub fn clean_up(&self) {
        let _ = self.janitor.lock().unwrap().wait();
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.clean_up();
        let _ = self.leader.wait();
    }
}

pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }

    /// A line of its `/proc` status, such as `VmRSS` or `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let kib = status
            .lines()
            .find(|line| line.starts_with(field))
            .and_then(|line| line.split_whitespace().nth(1)?.parse().ok());
        kib.unwrap_or(0.0) / 1024.0
    }

    /// The CPU time of all of its threads, those that have ended too, in seconds.
    pub fn cpu(&self) -> f64 {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the variable that it is given, and leaves it as it is on failure.
        unsafe {
            if libc::clock_getcpuclockid(self.0.id().cast_signed(), &mut clock) == 0 {
                libc::clock_gettime(clock, &mut time);
            }
        }
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Below the ephemeral range, so that no outgoing connection takes it before the server binds it.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 11_000 + (std::process::id() % 40) as u16 * 500;
    let mut candidates = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed) % 1000);
    candidates.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
