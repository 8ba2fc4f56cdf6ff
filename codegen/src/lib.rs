//! Tinsel's rule compiler and its build-script API.
