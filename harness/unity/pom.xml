<!-- The server's jars, which scripts/needs.sh fetches. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>weir</groupId>
  <artifactId>unity-server</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>io.unitycatalog</groupId>
      <artifactId>unitycatalog-server</artifactId>
      <version>0.7.0</version>
    </dependency>
  </dependencies>
</project>
