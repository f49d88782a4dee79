#!/usr/bin/env bash
# Adds 30 commits, tagged c1 to c30, to the checkout of rocr-runtime in $1, which becomes c0.
# Number 15, which git tries first, does not compile. From number 22 on, the runtime finds no GPU.
set -euo pipefail
cd "$1"
git tag c0
for number in {1..30}; do
  echo "const int hsakmt_change_$number = $number;" >> libhsakmt/src/version.c
  case $number in
    15) echo 'unfinished' >> libhsakmt/src/debug.c ;;
    16) git checkout -q c14 -- libhsakmt/src/debug.c ;;
    22) sed -i 's,"/dev/kfd","/dev/kdf",' libhsakmt/src/openclose.c ;;
  esac
  git -c user.name=test -c user.email=test@example.invalid commit -qam "Change $number"
  git tag "c$number"
done
