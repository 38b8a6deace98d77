[ -d jars ] || cp -rs /usr/share/maven-repo jars
for test in adds waits breaks; do
  (set -x; mvn -o -B -Dmaven.repo.local=jars test "-Dtest=SumsTest#$test")
  # The properties describe the machine.
  cat target/surefire-reports/*.xml 2> /dev/null | grep -v '<property ' >> junit.xml
  rm -rf target/surefire-reports
done
