<?xml version="1.0" encoding="UTF-8"?>
<!-- Apicurio's poms name other repositories. Every jar comes from Maven Central instead. -->
<settings>
  <mirrors>
    <mirror>
      <id>only-central</id>
      <mirrorOf>*,!central</mirrorOf>
      <url>file:///no-such-repository</url>
    </mirror>
  </mirrors>
</settings>
