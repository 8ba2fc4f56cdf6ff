//! The target descriptions that ship with Tinsel.
//!
//! Without the feature `embedded` this crate only says where they are, so editing one does not rebuild it.

/// The folder that holds the descriptions: the library in which `include` looks.
pub const DIR: &str = env!("CARGO_MANIFEST_DIR");

/// The text of the description at `path`, such as `generic/generic.tin`, as it was when this crate was built.
#[cfg(feature = "embedded")]
pub fn file(path: &str) -> Option<&'static str> {
    static FILES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR");
    FILES.get_file(path).filter(|_| path.ends_with(".tin"))?.contents_utf8()
}
