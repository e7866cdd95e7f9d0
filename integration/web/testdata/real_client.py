"""Checks that the real huggingface_hub takes the tests' servers for Hubs.

Usage: real_client.py SNAPSHOT TOKEN PLAIN MIRROR GATED PRIVATE RATIONED
Each server is given as its URL, a space and its commit.
"""

import json
import sys
import tempfile
from pathlib import Path

import httpx
import pytest
from huggingface_hub import HfApi, errors, hf_hub_url
from huggingface_hub.hf_api import RepoFile

REPO = "distilbert/distilgpt2"
SMALL = "a folder/small.bin"

snapshot, token = Path(sys.argv[1]), sys.argv[2]
plain, mirror, gated, private, rationed = (argument.split() for argument in sys.argv[3:])
# What the Hub said of these files when set-up downloaded them.
published = json.loads((snapshot.parent.parent / "trees" / f"{snapshot.name}.json").read_text())["files"]


def download(api, name, **options):
    with tempfile.TemporaryDirectory() as cache:
        return Path(api.hf_hub_download(REPO, name, cache_dir=cache, **options)).read_bytes()


def check_files(endpoint, commit, token=None):
    api = HfApi(endpoint, token=token)
    info = api.model_info(REPO, revision="main")
    assert info.sha == commit and info.last_modified

    files = {
        entry.path: entry for entry in api.list_repo_tree(REPO, recursive=True) if isinstance(entry, RepoFile)
    }
    assert files.pop(SMALL).lfs and len(files) == 3
    for name, file in files.items():
        want = published[name]
        assert (file.size, file.blob_id) == (want["size"], want["blob_id"])
        assert (file.lfs and file.lfs.sha256) == want.get("lfs_sha256")
        head = api.get_hf_file_metadata(url=hf_hub_url(REPO, name, endpoint=endpoint))
        assert (head.commit_hash, head.size, head.etag) == (
            commit,
            file.size,
            want.get("lfs_sha256", file.blob_id),
        )
    for sibling in api.model_info(REPO, files_metadata=True).siblings:
        if sibling.rfilename in files and endpoint != mirror[0]:
            file = files[sibling.rfilename]
            assert (sibling.size, sibling.blob_id, sibling.lfs) == (file.size, file.blob_id, file.lfs)
    assert [entry.path for entry in api.list_repo_tree(REPO, "a folder", revision=commit)] == [SMALL]

    assert download(api, "config.json") == (snapshot / "config.json").read_bytes()
    assert download(api, SMALL, revision=commit) == b"in LFS"
    assert download(api, "rows.txt", repo_type="dataset", revision="refs/pr/1") == b"rows"


check_files(*plain)
check_files(*mirror)
check_files(gated[0], gated[1], token)
check_files(private[0], private[1], token)

signed = (
    HfApi(plain[0])
    .get_hf_file_metadata(url=hf_hub_url(REPO, "model.safetensors", endpoint=plain[0]))
    .location
)
with (snapshot / "model.safetensors").open("rb") as original:
    assert httpx.get(signed, headers={"Range": "bytes=0-9999"}).content == original.read(10_000)
assert not signed.startswith(plain[0])

with pytest.raises(errors.GatedRepoError):
    download(HfApi(gated[0]), SMALL)
# The client calls this a missing repository only if the URL starts with https.
with pytest.raises(errors.HfHubHTTPError, match="401"):
    HfApi(private[0]).model_info(REPO)
with pytest.raises(errors.RepositoryNotFoundError):
    HfApi(plain[0], token=token).model_info("no/such")
with pytest.raises(errors.RevisionNotFoundError):
    HfApi(plain[0]).model_info(REPO, revision="v9")
with pytest.raises(errors.EntryNotFoundError):
    download(HfApi(plain[0]), "absent")
with pytest.raises(errors.HfHubHTTPError, match="Invalid credentials"):
    HfApi(plain[0], token="hf_wrong").model_info(REPO)
with pytest.raises(errors.HfHubHTTPError, match=r"Retry after \d+ seconds \(0/500 requests remaining"):
    HfApi(rationed[0]).model_info(REPO)
