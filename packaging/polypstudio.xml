<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-polypstudio-project">
    <comment>PolypStudio project</comment>
    <icon name="polypstudio"/>
    <glob pattern="*.polyp"/>
  </mime-type>
</mime-info>
