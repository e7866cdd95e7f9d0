#!/usr/bin/env bash
# Apache Hadoop's mini cluster, from Maven Central. The jars are named one by
# one, because the shaded ones hold nearly all that their dependencies would bring.
. "$(dirname "$0")/common.sh"

need mvn "install Maven and a JDK, 17 or later"
rm -rf "$tools/hadoop"
for jar in org.apache.hadoop:hadoop-client-{api,runtime,minicluster}:3.5.0 \
	org.slf4j:slf4j-{api,simple}:1.7.36 commons-logging:commons-logging:1.3.0 \
	org.mockito:mockito-core:4.11.0 org.junit.jupiter:junit-jupiter-api:5.13.3 org.opentest4j:opentest4j:1.3.0; do
	mvn --batch-mode --quiet --strict-checksums org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
		-Dartifact="$jar" -DoutputDirectory="$tools/hadoop"
done
mark_done
