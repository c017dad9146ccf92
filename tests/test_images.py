"""Images on the real engine."""

import io
import os
import tarfile

import pytest

from pqlab.hosts import images, toolbox


@pytest.mark.parametrize("arch", ["amd64", "arm64"])
def test_an_imported_image_is_known_by_its_files_whatever_its_label(docker_host, arch):
    client, image, packed = docker_host.client, f"pqlab-slim:{arch}-{os.getpid()}", io.BytesIO()
    library = tarfile.TarInfo(f"usr/lib/{toolbox.MACHINES[arch]}-linux-gnu/libc.so.6")
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(library)
    images.import_tar(client, io.BytesIO(packed.getvalue()), image, arch)
    try:
        assert [each for each in toolbox.MACHINES if images.made_for(client, image, each)] == [arch]
    finally:
        client.api.remove_image(image)


def test_the_toolbox_is_made_for_its_engine(docker_host):
    assert images.made_for(docker_host.client, docker_host.image(False), docker_host.arch)
