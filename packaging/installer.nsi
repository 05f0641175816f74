; The Windows installer, for one user and so with no administrator. build.py gives the defines.
; With PAYLOAD, the files lie in that folder beside it, because NSIS cannot hold more than 2 GB.

Unicode true
!if /FileExists "${NSISDIR}\Stubs\zlib-amd64-unicode"
  Target amd64-unicode ; wine with no 32-bit part runs only this
!endif
!include LogicLib.nsh
!include MUI2.nsh

!define ENTRY "Software\Microsoft\Windows\CurrentVersion\Uninstall\PolypStudio"
!define APP_PATH "Software\Microsoft\Windows\CurrentVersion\App Paths\polypstudio.exe"
!define KIND "Software\Classes\PolypStudio.Project"
!define WINDOW "$INSTDIR\polypstudio-window.exe"

Name "PolypStudio ${VERSION}"
OutFile "${OUT}"
RequestExecutionLevel user
ManifestDPIAware true
InstallDir "$LOCALAPPDATA\Programs\PolypStudio"
InstallDirRegKey HKCU "${ENTRY}" InstallLocation

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TEXT "PolypStudio is a research tool, not a medical device.$\n$\nIt needs no network and no administrator. An earlier version is replaced, and your projects and models stay."
!define MUI_FINISHPAGE_RUN "${WINDOW}"
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

!macro Fail text
  MessageBox MB_ICONSTOP "${text}" /SD IDOK
  SetErrorLevel 2
  Abort
!macroend

!macro RequireClosed program
  ${If} ${FileExists} "${program}"
    ClearErrors
    FileOpen $0 "${program}" a
    ${If} ${Errors}
      !insertmacro Fail "PolypStudio is running. Close it and try again."
    ${EndIf}
    FileClose $0
  ${EndIf}
!macroend

; Only our own files, by name: the folder may also hold the user's.
!macro RemoveProgram
  !insertmacro RequireClosed "${WINDOW}"
  !insertmacro RequireClosed "$INSTDIR\polypstudio.exe"
  RMDir /r "$INSTDIR\_internal"
  Delete "${WINDOW}"
  Delete "$INSTDIR\polypstudio.exe"
  Delete "$INSTDIR\THIRD-PARTY-NOTICES.txt"
  Delete "$INSTDIR\SHA256SUMS"
!macroend

Section
  !ifdef PAYLOAD
    AddSize ${KILOBYTES}
    ${IfNot} ${FileExists} "$EXEDIR\${PAYLOAD}\polypstudio.exe"
      !insertmacro Fail "The folder ${PAYLOAD} must lie beside this installer."
    ${EndIf}
  !endif
  ${If} ${FileExists} "$INSTDIR\polypstudio.exe"
    !insertmacro RemoveProgram
  ${ElseIf} ${FileExists} "$INSTDIR\_internal\*.*"
  ${AndIfNot} ${FileExists} "$INSTDIR\uninstall-polypstudio.exe"
    !insertmacro Fail "Another program is installed in $INSTDIR. Choose another folder."
  ${EndIf}
  SetOutPath "$INSTDIR"
  WriteUninstaller "$INSTDIR\uninstall-polypstudio.exe"
  ClearErrors
  !ifdef PAYLOAD
    CopyFiles /SILENT "$EXEDIR\${PAYLOAD}\*.*" "$INSTDIR"
  !else
    File /r "${PROGRAM}\*"
  !endif
  ${If} ${Errors}
    !insertmacro Fail "Not all files could be written to $INSTDIR. Is the disk full?"
  ${EndIf}

  CreateDirectory "$SMPROGRAMS\PolypStudio"
  SetOutPath "$DOCUMENTS"
  CreateShortcut "$SMPROGRAMS\PolypStudio\PolypStudio.lnk" "${WINDOW}"
  CreateShortcut "$SMPROGRAMS\PolypStudio\PolypStudio command line.lnk" "$SYSDIR\cmd.exe" \
    '/k set "PATH=$INSTDIR;%PATH%" && polypstudio --help'
  WriteRegStr HKCU "${APP_PATH}" "" "$INSTDIR\polypstudio.exe"
  WriteRegStr HKCU "Software\Classes\.polyp" "" "PolypStudio.Project"
  WriteRegStr HKCU "${KIND}" "" "PolypStudio project"
  WriteRegStr HKCU "${KIND}\DefaultIcon" "" "${WINDOW},0"
  WriteRegStr HKCU "${KIND}\shell\open\command" "" '"${WINDOW}" "%1"'
  WriteRegStr HKCU "${ENTRY}" DisplayName "PolypStudio"
  WriteRegStr HKCU "${ENTRY}" DisplayVersion "${VERSION}"
  WriteRegStr HKCU "${ENTRY}" DisplayIcon "${WINDOW}"
  WriteRegStr HKCU "${ENTRY}" InstallLocation "$INSTDIR"
  WriteRegStr HKCU "${ENTRY}" UninstallString '"$INSTDIR\uninstall-polypstudio.exe"'
  WriteRegStr HKCU "${ENTRY}" QuietUninstallString '"$INSTDIR\uninstall-polypstudio.exe" /S'
  WriteRegDWORD HKCU "${ENTRY}" EstimatedSize ${KILOBYTES}
  WriteRegDWORD HKCU "${ENTRY}" NoModify 1
  WriteRegDWORD HKCU "${ENTRY}" NoRepair 1
  System::Call "shell32::SHChangeNotify(i 0x08000000, i 0, p 0, p 0)" ; file types have changed
SectionEnd

; Projects, models and settings are in $LOCALAPPDATA\PolypStudio, which stays.
Section Uninstall
  !insertmacro RemoveProgram
  Delete "$INSTDIR\uninstall-polypstudio.exe"
  RMDir "$INSTDIR"
  Delete "$SMPROGRAMS\PolypStudio\*.lnk"
  RMDir "$SMPROGRAMS\PolypStudio"
  ReadRegStr $0 HKCU "Software\Classes\.polyp" ""
  ${If} $0 == "PolypStudio.Project"
    DeleteRegKey HKCU "Software\Classes\.polyp"
  ${EndIf}
  DeleteRegKey HKCU "${KIND}"
  DeleteRegKey HKCU "${APP_PATH}"
  DeleteRegKey HKCU "${ENTRY}"
SectionEnd
