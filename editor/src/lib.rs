//! The formatter and the language server for Tinsel's rule language.

pub mod format;
pub mod server;

fn is_rule_file(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tin") && path.is_file()
}
