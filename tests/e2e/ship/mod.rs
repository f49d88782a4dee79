//! `pack`, `image`, the Containerfiles and the action.
