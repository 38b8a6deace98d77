<project default="test">
  <path id="jars"><pathelement path=".:/usr/share/java/junit4.jar:/usr/share/java/hamcrest.jar"/></path>
  <target name="test">
    <javac srcdir=".:../maven/src/test/java" destdir="." classpathref="jars" includeantruntime="true"/>
    <junit fork="true">
      <classpath refid="jars"/>
      <formatter classname="Marks" usefile="false"/>
      <test name="SumsTest"/>
    </junit>
  </target>
</project>
