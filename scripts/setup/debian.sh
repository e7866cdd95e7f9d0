#!/usr/bin/env bash
# System packages, at the versions of the host's Debian release.
. "$(dirname "$0")/common.sh"

missing=()
for pair in fusermount3:fuse3 getfattr:attr s3fs:s3fs fio:fio rsync:rsync krb5kdc:krb5-kdc kadmin.local:krb5-admin-server kinit:krb5-user \
	gcc:gcc java:openjdk-17-jdk-headless mvn:maven; do
	PATH=$PATH:/usr/sbin command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
[ ${#missing[@]} -eq 0 ] && exit 0
if [ "$(id -u)" -ne 0 ] || ! command -v apt-get >/dev/null; then
	echo "the tests need these Debian packages, or their like: ${missing[*]}" >&2
	exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
