# shellcheck shell=bash
set -e
cd disk; failures=0
for free in 0 4 16 300 900 1250 1300 1800 2400 2500; do
    rm -rf ./*; cp -a ../old staging
    head -c $(($(df --output=avail . | tail -1) - free))K /dev/zero > filler || true
    if stage build ../stack --cache-dir store > ../log 2>&1; then
        diff -r staging ../new
    else
        [ $? = 2 ]; grep 'No space left' ../log; diff -r staging ../old; failures=$((failures + 1))
    fi
    rm filler; stage build ../stack --cache-dir store; diff -r staging ../new
done
[ $failures -ge 8 ]
