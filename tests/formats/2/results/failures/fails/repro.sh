#!/bin/sh
# Builds and runs the failed test again, as stage test did.
mkdir -p /srv/ci/results/build

mkdir -p /srv/ci/suite && cd /srv/ci/suite || exit
timeout 60 "${STAGE:-stage}" run /srv/ci/tree --allow /srv/ci/results/build -- \
  /usr/bin/ctest -V --no-tests=error -I 2,2
