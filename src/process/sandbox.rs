//! Having the kernel confine where a child may write. Only Linux can, with Landlock.

pub(crate) use self::platform::{confine, is_available};

#[cfg(target_os = "linux")]
mod platform {
    use std::io;
    use std::path::Path;

    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
        path_beneath_rules,
    };
    use tokio::process::Command;

    /// The first version that covers every change to a file's content, truncation included.
    const VERSION: ABI = ABI::V3;

    const DEVICES: [&str; 5] = ["null", "zero", "full", "random", "urandom"];

    /// Whether [`confine`] holds in full.
    pub fn is_available() -> bool {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(VERSION))
            .and_then(Ruleset::create)
            .is_ok()
    }

    /// Lets `command` and all that it starts write in `folders` alone, as far as the kernel can.
    pub fn confine(command: &mut Command, folders: &[&Path]) -> anyhow::Result<()> {
        let writing = AccessFs::from_write(VERSION);
        // A device file made in a folder would be a way to write outside it.
        let granted = writing & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let devices = DEVICES.map(|name| Path::new("/dev").join(name));
        let rules = Ruleset::default()
            .handle_access(writing)?
            .create()?
            .add_rules(path_beneath_rules(folders, granted))?
            .add_rules(path_beneath_rules(devices, granted))?;
        let mut rules = Some(rules);
        let in_child = move || match rules.take().map(|rules| rules.restrict_self()) {
            Some(Ok(_)) => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        // SAFETY: the rules are built already, and enforcing them only makes system calls.
        unsafe { command.pre_exec(in_child) };
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn is_available() -> bool {
        false
    }

    pub fn confine(_: &mut tokio::process::Command, _: &[&std::path::Path]) -> anyhow::Result<()> {
        Ok(())
    }
}
