//! Reading OCI images: their JSON documents, a layout on disk, and the files that the layers make.

pub mod documents;
pub mod layout;
pub mod rootfs;
