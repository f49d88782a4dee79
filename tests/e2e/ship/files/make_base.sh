# shellcheck shell=bash
set -e
[ "$LAYOUT/index.json" -nt "$ROOT/etc/ld.so.cache" ] && exit
new=$LAYOUT.$$
umoci init --layout "$new"
umoci new --image "$new:12"
tar -C "$ROOT" --owner 0 --group 0 -cf root.tar .
umoci raw add-layer --image "$new:12" root.tar
umoci config --image "$new:12" --config.cmd /bin/bash
rm -rf "$LAYOUT" && mv -T "$new" "$LAYOUT"
