# An image in which `stage build source` works. The context is a folder that holds `stage`:
#
#   buildah bud -f container/Containerfile.builder -t stage-builder dist
#
# A tree needs the glibc that it was built on, so choose a base as old as the oldest runner.
ARG BASE=debian:12
FROM ${BASE}

# hip-tests needs Catch2 3.8.1, which only newer bases have.
RUN set -e; \
    if command -v apt-get >/dev/null; then \
        apt-get update -qq; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
            bash ca-certificates g++ git patchelf perl pkg-config python3 python3-pip python3-yaml xxd zstd \
            libdrm-dev libelf-dev libgl-dev libnuma-dev libzstd-dev zlib1g-dev; \
        if dpkg --compare-versions "$(apt-cache show libcatch2-dev 2>/dev/null | sed -n 's/^Version: //p;T;q')" ge 3.8.1; then \
            DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends libcatch2-dev; \
        fi; \
        rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb; \
    else \
        dnf install -y --setopt=install_weak_deps=False \
            bash ca-certificates gcc-c++ git perl-interpreter pkgconf-pkg-config python3 \
            python3-pip python3-pyyaml vim-common zstd \
            libdrm-devel elfutils-libelf-devel mesa-libGL-devel numactl-devel libzstd-devel zlib-devel; \
        dnf clean all; \
    fi

# LLVM outgrows the CMake of any base that is old enough, and ROCm's projects predate CMake 4.
RUN PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --quiet --no-cache-dir \
        'cmake>=3.31,<4' ninja CppHeaderParser PyYAML

COPY stage /usr/local/bin/stage

# Mount a volume here, and LLVM is built once.
ENV STAGE_CACHE_DIR=/var/cache/stage
WORKDIR /work
