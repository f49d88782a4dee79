#!/bin/sh
# Runs the failed step again, as stage ran it.

mkdir -p /srv/other/v1/builds/made-7b2550e39a178954/build && cd /srv/other/v1/builds/made-7b2550e39a178954/build || exit
env -i \
  CMAKE=/usr/bin/cmake \
  CMAKE_PREFIX_PATH= \
  GIT_ALLOW_PROTOCOL=none \
  GIT_CEILING_DIRECTORIES=/srv/other/v1/builds/made-7b2550e39a178954 \
  HOME=/srv/other/v1/builds/made-7b2550e39a178954/home \
  LC_ALL=C \
  PATH=/srv/other/v1/builds/made-7b2550e39a178954/build/.needs/bin:/srv/bin:/usr/local/bin:/usr/bin:/bin \
  PKG_CONFIG_PATH=/srv/other/v1/builds/made-7b2550e39a178954/build/.needs/lib/pkgconfig:/srv/other/v1/builds/made-7b2550e39a178954/build/.needs/share/pkgconfig \
  PYTHONDONTWRITEBYTECODE=1 \
  ROCM_PATH=/srv/other/v1/builds/made-7b2550e39a178954/build/.needs \
  SOURCE_DATE_EPOCH=946684800 \
  TMPDIR=/srv/other/v1/builds/made-7b2550e39a178954/tmp \
  TZ=UTC \
  /usr/bin/cmake /srv/other/v1/builds/made-7b2550e39a178954/source/made -B /srv/other/v1/builds/made-7b2550e39a178954/build -G Ninja -DBREAK=ON -DCMAKE_ASM_COMPILER=/usr/bin/cc -DCMAKE_ASM_FLAGS=-ffile-prefix-map=/srv/other/v1/builds/made-7b2550e39a178954=/stage/made -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_COMPILER=/usr/bin/c++ -DCMAKE_CXX_FLAGS=-ffile-prefix-map=/srv/other/v1/builds/made-7b2550e39a178954=/stage/made -DCMAKE_C_COMPILER=/usr/bin/cc -DCMAKE_C_FLAGS=-ffile-prefix-map=/srv/other/v1/builds/made-7b2550e39a178954=/stage/made -DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON -DCMAKE_FIND_USE_PACKAGE_REGISTRY=OFF -DCMAKE_FIND_USE_SYSTEM_PACKAGE_REGISTRY=OFF -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_PREFIX=/proc/stage '-DCMAKE_INSTALL_RPATH=$ORIGIN;$ORIGIN/../lib' -DCMAKE_MAKE_PROGRAM=/usr/bin/ninja -DCMAKE_PREFIX_PATH=/srv/other/v1/builds/made-7b2550e39a178954/build/.needs -DFETCHCONTENT_FULLY_DISCONNECTED=ON -DROCM_PATH=/srv/other/v1/builds/made-7b2550e39a178954/build/.needs -DWORD=made --no-warn-unused-cli
