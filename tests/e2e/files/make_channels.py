import glob, hashlib, json, os, tarfile
for channel in os.listdir("c"):
    records = {}
    for platform in ["noarch", "linux-64"]:
        os.makedirs(f"mirror/{channel}/{platform}")
    for folder in glob.glob(f"c/{channel}/*"):
        name, version = os.path.basename(folder).rsplit("-", 1)
        record = dict(name=name, version=version, build="0", build_number=0, subdir="linux-64")
        record["depends"] = open(f"{folder}/depends").read().splitlines()
        os.remove(f"{folder}/depends")
        os.mkdir(f"{folder}/info")
        with open(f"{folder}/info/index.json", "w") as index:
            json.dump(record, index)
        file = f"mirror/{channel}/linux-64/{name}-{version}-0.tar.bz2"
        with tarfile.open(file, "w:bz2") as tar:
            tar.add(folder, ".")
        records[os.path.basename(file)] = dict(record, sha256=hashlib.sha256(open(file, "rb").read()).hexdigest())
    for platform, packages in [("noarch", {}), ("linux-64", records)]:
        with open(f"mirror/{channel}/{platform}/repodata.json", "w") as index:
            json.dump({"info": {"subdir": platform}, "packages": packages}, index)
