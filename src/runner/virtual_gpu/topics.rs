//! The findings that `smoke`, `run` and `test` share on a virtual GPU.

use crate::report::{Topic, TopicId};

pub const DEVICES: Topic = Topic {
    id: TopicId::Step("devices"),
    finds: "a HIP runtime that does not start on a virtual GPU, or does not know its target",
    why: "A runtime that is older than a GPU passes over it without a word, and programs then find \
          no device. With `--virtual-gpu`, the tree's own runtime is started on a stand-in for the \
          driver and asked what it sees.",
    fix: "stage a ROCm release that supports the GPU.",
};

pub const GPU_CODE: Topic = Topic {
    id: TopicId::Step("gpu-code"),
    finds: "a fat binary or a module that the runtime refuses on a virtual GPU",
    why: "HIP reports refused code only as the status of a launch, which many programs ignore. With \
          `--virtual-gpu`, `smoke` hands every fat binary of the tree to the runtime, and `run` and \
          `test` every one that the program holds. The code is loaded; kernels are not executed. \
          The tree's exceptions for `gpu-target` apply to `smoke`.",
    fix: "build the file for that GPU and for this runtime.",
};

pub const COMPILE: Topic = Topic {
    id: TopicId::Step("compile"),
    finds: "a hiprtc and comgr that cannot compile a kernel for `--gpu gfxNNN`",
    why: "This is the path of every kernel compiled at run time, and the first use of comgr, LLVM \
          and the device libraries together. comgr's cache is off, and the result must be a code \
          object for that target with the kernel in it. On a virtual GPU, `run` and `test` report \
          a program's own failed compiles under this name.",
    fix: "check that this release knows the target, then run `stage verify`; \
          AMD_COMGR_REDIRECT_LOGS=stderr shows comgr's side.",
};
