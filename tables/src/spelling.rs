//! "Did you mean", for every name that a user may misspell.

/// The one of `known` that `name` is most likely a slip for, if any is near.
#[cold]
pub fn nearest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<String> {
    let (lower, limit) = (name.to_lowercase(), name.len().div_ceil(3).min(3));
    let near = |other: S| {
        let other = other.as_ref();
        if other == name || other.len().abs_diff(name.len()) > limit {
            return None;
        }
        let distance = strsim::osa_distance(&lower, &other.to_lowercase());
        let is_near = distance <= limit && distance < name.trim_start_matches('$').len();
        // People seldom get the first letter wrong.
        let rank =
            || (distance, strsim::osa_distance(name, other), name.chars().next() != other.chars().next());
        is_near.then(|| (rank(), other.to_owned()))
    };
    known.into_iter().filter_map(near).min().map(|(_, nearest)| nearest)
}
