//! Tinsel's AMDGPU target.
