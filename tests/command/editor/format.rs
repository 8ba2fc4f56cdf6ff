use super::{folder, tinsel};
use std::fs;
use std::path::Path;

/// The status, standard output and standard error. Standard input is the file `input`.
fn fmt(folder: &Path, arguments: &[&str]) -> (i32, String, String) {
    let input = fs::File::open(folder.join("input")).unwrap();
    let output = tinsel().arg("fmt").args(arguments).current_dir(folder).stdin(input).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().replace('\\', "/");
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn checks_and_rewrites_folders() {
    let folder =
        folder(&[("input", ""), ("r/a.tin", "def A;\n"), ("r/s/b.tin", " def B ;"), ("r/c.txt", " x")]);
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(fmt(folder.path(), &["--check", "r"]), (1, "r/s/b.tin\n".into(), "".into()));
    assert_eq!(read("r/s/b.tin"), " def B ;");
    assert_eq!(fmt(folder.path(), &["r"]), (0, "".into(), "".into()));
    assert_eq!((read("r/s/b.tin"), read("r/c.txt")), ("def B;\n".into(), " x".into()));
    assert_eq!(fmt(folder.path(), &["--check", "r"]), (0, "".into(), "".into()));
}

#[test]
fn formats_standard_input() {
    let folder = folder(&[("input", "def  A ;")]);
    assert_eq!(fmt(folder.path(), &["-"]), (0, "def A;\n".into(), "".into()));
    assert_eq!(fmt(folder.path(), &["--check", "-"]), (1, "<stdin>\n".into(), "".into()));
}

#[test]
fn goes_on_past_bad_files() {
    let folder = folder(&[("input", ""), ("bad.tin", "def  A : ;"), ("good.tin", "def  B;")]);
    fs::write(folder.path().join("latin.tin"), b"// \xe9").unwrap();
    let (status, _, errors) = fmt(folder.path(), &["bad.tin", "none.tin", "latin.tin", "good.tin"]);
    assert_eq!(status, 1);
    for expected in ["bad.tin:1:10", "cannot read none.tin", "cannot read latin.tin"] {
        assert!(errors.contains(expected), "{errors}");
    }
    assert_eq!(fs::read_to_string(folder.path().join("bad.tin")).unwrap(), "def  A : ;");
    assert_eq!(fs::read_to_string(folder.path().join("good.tin")).unwrap(), "def B;\n");
}

#[cfg(unix)]
#[test]
fn keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = folder(&[("input", ""), ("real.tin", "def  A;")]);
    let (real, link) = (folder.path().join("real.tin"), folder.path().join("link.tin"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o664)).unwrap();
    symlink(&real, &link).unwrap();
    assert_eq!(fmt(folder.path(), &["link.tin"]).0, 0);
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&real).unwrap(), "def A;\n");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o664);
}
