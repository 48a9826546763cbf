//! This machine's name.

/// Empty if it is unknown.
pub fn host_name() -> String {
    let name = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    name.unwrap_or_default().trim().into()
}
