use super::case::Case;
use super::judge::Miss;
pub fn excuses(_: &Case, _: &Miss) -> bool {
    false
}
