//! Where a setting comes from: flag, variable, older variable, file, default.

use std::{cell::RefCell, collections::BTreeMap};

use clap::ArgMatches;

use super::catalog::{self, OLDER_VARIABLES, Setting, VARIABLE_PREFIX};
use super::file::SettingsFile;
use super::given::{Given, Origin, SettingsError};
use super::values::{self, Parsed};
use crate::text::{nearest, printable};

pub struct Sources<'a> {
    flags: &'a ArgMatches,
    variables: BTreeMap<String, String>,
    pub file: SettingsFile,
    /// What each setting came to, by its key.
    pub used: RefCell<BTreeMap<String, String>>,
}

impl<'a> Sources<'a> {
    pub fn new(
        flags: &'a ArgMatches,
        mut variables: BTreeMap<String, String>,
        installed: Option<Origin>,
    ) -> Result<Self, SettingsError> {
        variables.retain(|_, value| !value.trim().is_empty());
        if let Some(unknown) = variables.keys().find(|name| is_unknown(name)) {
            let meant = nearest(unknown, catalog::ALL.iter().map(Setting::variable));
            let advice = meant.map_or("unset it, and see pod-reaper --help".to_owned(), |meant| {
                format!("write {meant}")
            });
            return Err(SettingsError::Other(format!(
                "unknown variable {}; {advice}",
                printable(unknown, 80)
            )));
        }
        let mut sources = Self {
            flags,
            variables,
            file: SettingsFile::default(),
            used: RefCell::default(),
        };
        if let Some(path) = sources.optional("config", values::text)? {
            sources.file = SettingsFile::read(&path)?;
        } else if let Some(origin) = installed {
            sources.file = SettingsFile::of(origin)?;
        }
        Ok(sources)
    }

    /// For a setting that has a default.
    pub fn get<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Result<T, SettingsError> {
        self.optional(name, parse)?
            .ok_or_else(|| SettingsError::Other(format!("--{name} needs a value")))
    }

    pub fn optional<T>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Result<Option<T>, SettingsError> {
        self.given(name)?
            .map(|given| given.parse(parse))
            .transpose()
    }

    pub fn variable(&self, name: &str) -> Option<Given> {
        self.variables.get(name).map(|text| Given {
            origin: format!("variable {name}"),
            text: text.clone(),
        })
    }

    /// The value and its origin, for a message about several settings.
    pub fn describe(&self, name: &str) -> String {
        self.given(name)
            .ok()
            .flatten()
            .map_or_else(|| name.to_owned(), |given| given.to_string())
    }

    /// Whether it does not come from its default.
    pub fn is_given(&self, name: &str) -> bool {
        self.explicit(setting(name))
            .is_ok_and(|given| given.is_some())
    }

    fn given(&self, name: &str) -> Result<Option<Given>, SettingsError> {
        let setting = setting(name);
        let default = || Given {
            origin: format!("the default of --{name}"),
            text: setting.default.to_owned(),
        };
        let given = self
            .explicit(setting)?
            .or_else(|| (!setting.default.is_empty()).then(default));
        self.used.borrow_mut().extend(
            given
                .iter()
                .map(|given| (setting.key(), given.text.clone())),
        );
        Ok(given)
    }

    fn explicit(&self, setting: &Setting) -> Result<Option<Given>, SettingsError> {
        let name = &setting.name();
        let flag = self.flags.get_one::<String>(name).map(|text| Given {
            origin: format!("--{name}"),
            text: text.clone(),
        });
        let in_file = (setting.in_file)(&self.file.content)
            .map(|written| self.file.origin.given(&setting.key(), written));
        let in_file = in_file.transpose()?.flatten();
        Ok(flag
            .or_else(|| self.variable(&setting.variable()))
            .or_else(|| self.older_variable(name))
            .or(in_file))
    }

    fn older_variable(&self, name: &str) -> Option<Given> {
        let mut older = OLDER_VARIABLES
            .iter()
            .filter(|(_, setting)| *setting == name);
        let mut given = older.find_map(|(older, _)| self.variable(older))?;
        if name == "interval" && given.text.trim().parse::<i64>().is_ok() {
            given.text = format!("{}s", given.text.trim());
        }
        Some(given)
    }
}

fn setting(name: &str) -> &'static Setting {
    catalog::ALL
        .iter()
        .find(|setting| setting.name() == name)
        .expect("settings are named as in the catalog")
}

/// Kubernetes gives every pod variables such as `POD_REAPER_SERVICE_HOST` for a Service named pod-reaper.
fn is_unknown(name: &str) -> bool {
    name.starts_with(VARIABLE_PREFIX)
        && !name.contains("_SERVICE_")
        && !name.contains("_PORT")
        && !catalog::ALL
            .iter()
            .any(|setting| setting.variable() == name)
}
