# Sourced by the other scripts: finds the checkout, and installs what they need.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
export PATH=$target/venv/bin:$target/tools/bin:$target/clients/bin:$PATH

# Takes PROGRAM:PACKAGE pairs, and installs the Debian package of each program that is missing.
need_debian() {
    local pair missing=() root=()
    for pair; do
        command -v "${pair%:*}" > /dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get > /dev/null; then
        echo "Install your system's packages for ${missing[*]}, and run this again." >&2
        exit 1
    fi
    ((EUID == 0)) || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}

# Likewise for conda-forge, into the target folder.
need_conda() {
    local pair
    for pair; do
        command -v "${pair%:*}" > /dev/null && continue
        if ! command -v micromamba > /dev/null; then
            echo "Install micromamba, or put ${*%:*} on PATH, and run this again." >&2
            exit 1
        fi
        micromamba create -q -y -p "$target/tools" -c conda-forge "${@#*:}"
        return
    done
}

need_flight_sql_client() {
    command -v flight_sql_client > /dev/null && return
    CARGO_PROFILE_DEV_DEBUG=false cargo install -q --locked --debug --root "$target/clients" \
        --target-dir "$target/clients/build" --features cli,flight-sql,tls-ring arrow-flight@59.3.3
}

need_python() {
    [[ -x $target/venv/bin/pip ]] || python3 -m venv "$target/venv"
    "$target/venv/bin/pip" install -q --disable-pip-version-check -r requirements.txt
}

# Delta Lake's jars for the Spark of requirements.txt. Everything else that they need comes with Spark.
need_delta_jars() {
    local name version=4.4.1
    need_debian java:default-jre-headless mvn:maven
    for name in spark_4.1_2.13 storage kernel-api kernel-defaults kernel-unitycatalog; do
        [[ -f $target/delta-jars/delta-$name-$version.jar ]] || mvn -q -B dependency:copy \
            -Dartifact="io.delta:delta-$name:$version" -DoutputDirectory="$target/delta-jars"
    done
}

need_jdbc_driver() {
    local version=18.3.0
    need_debian javac:default-jdk-headless mvn:maven
    [[ -f $target/jdbc/flight-sql-jdbc-driver-$version.jar ]] || mvn -q -B dependency:copy \
        -Dartifact="org.apache.arrow:flight-sql-jdbc-driver:$version" -DoutputDirectory="$target/jdbc"
}

# Unity Catalog's server. The copy of the list marks a fetch that is complete and current.
need_unity_server() {
    local list=harness/unity/pom.xml
    need_debian javac:default-jdk-headless mvn:maven
    cmp -s "$list" "$target/unity/pom.xml" && return
    rm -rf "$target/unity"
    mvn -q -B -f "$list" dependency:copy-dependencies -DoutputDirectory="$(realpath -m "$target/unity")"
    cp "$list" "$target/unity"
}

# The package in clients/python, as the checkout has it. It needs SQLAlchemy 2, and the other venv holds 1.4.
need_python_clients() {
    local install=("$target/python-clients/bin/pip" install -q --disable-pip-version-check)
    [[ -x ${install[0]} ]] || python3 -m venv "$target/python-clients"
    "${install[@]}" -r clients/python/requirements-test.txt ./clients/python
}

if ! command -v cargo > /dev/null; then
    echo "Install Rust 1.95 or newer, for instance with rustup, and run this again." >&2
    exit 1
fi
need_debian protoc:protobuf-compiler cc:build-essential
