# The Debian package. dist.sh sets the variables, and runs nfpm in the folder
# that it has installed into.
name: ndfs
version: ${DEB_VERSION}
version_schema: none
arch: ${ARCH}
section: utils
priority: optional
maintainer: ${MAINTAINER}
description: |
  filesystem that shows checkpoints as directories of tensors
  ndfs mounts MXNet, PyTorch, safetensors, GGUF and NumPy containers from local
  disk, S3 or HDFS. Each tensor is a .npy file, which any tool can read without
  the framework that wrote it and without fetching the rest.
depends:
  - fuse3
  - ${LIBC}
recommends:
  - ca-certificates
umask: 0o022
contents:
  - src: usr
    dst: /usr
    type: tree
  # /sbin, where mount(8) looks, is a link to /usr/sbin.
  - src: ../bin/ndfs
    dst: /usr/sbin/mount.ndfs
    type: symlink
