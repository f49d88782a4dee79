# shellcheck shell=bash
# Makes `root`, with this machine's Python and the runtimes that HIP and stage need.
mkdir -p root/tmp
programs=(/usr/bin/{python3,env,sh} "$(cc -print-file-name=libstdc++.so.6)")
ldd "${programs[@]}" "$(command -v stage)" | grep -o '/[^ ]* (' | cut -d' ' -f1 | sort -u |
    xargs cp -L --parents -t root
cp -L --parents -t root /usr/bin/{python3,env,sh} /usr/lib/python3.*/{os.py,encodings/*.py} \
    /lib/*-linux-gnu/lib{stdc++.so.6,dl.so.2,pthread.so.0,rt.so.1}
