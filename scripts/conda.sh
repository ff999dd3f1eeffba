# shellcheck shell=bash
# Installing from conda-forge, with whichever client is here.

conda_tool() {
    type -P micromamba || type -P mamba || type -P conda || type -P "${MAMBA_EXE:-${CONDA_EXE:-}}"
}

# conda_install DIR PACKAGE...: creates the environment, or adds to it.
conda_install() {
    local dir=$1 verb=create home=${HOME:-}
    [[ -d $dir/conda-meta ]] && verb=install
    # The client keeps its downloads in the home directory, which some accounts lack.
    [[ -w $home ]] || { home=$(dirname "$dir")/home && mkdir -p "$home"; }
    HOME=$home "$(conda_tool)" "$verb" -q -y -p "$dir" --override-channels -c conda-forge "${@:2}" \
        </dev/null >&2
}
