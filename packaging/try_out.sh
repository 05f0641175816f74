#!/usr/bin/env bash
# Tries a built installer as a user would: install, doctor, segment, the window, a short
# adaptation, export, a study's results, compressed DICOM, finding lettering, reinstall and
# uninstall. Look at the screenshots that it leaves in WORK/trial.
#
#   sudo packaging/try_out.sh dist/polypstudio_*.deb CLIP.mp4 WORK [LAST]    in a clean Debian root
#   packaging/try_out.sh dist/PolypStudio-*-windows-cpu.exe CLIP.mp4 WORK [LAST]    under wine
#
# CLIP must show a polyp. LAST is the last release's installer: it is installed first and makes a
# project, which the new one must open. The trial needs Xvfb, openbox, xdotool, ImageMagick and the
# DejaVu fonts; then debootstrap, or wine with mingw-w64 and UCRTBASE naming a ucrtbase.dll, without
# which numpy aborts under wine 8.
set -euo pipefail
installer=$(realpath "$1") clip=$(realpath "$2") work=$(realpath -m "$3") last=${4:+$(realpath "$4")}
trial=$work/trial root=$work/root here=$(dirname "$(realpath "$0")")
patience=${TRY_PATIENCE:-1} # on a busy computer, every wait is this many times as long
export DISPLAY=:${TRY_DISPLAY:-87}

step() { echo "==> $*"; }
wait_for() { # SECONDS COMMAND...
  local until=$((SECONDS + $1 * patience))
  until "${@:2}" >/dev/null 2>&1; do
    ((SECONDS < until)) || { shot failed && echo "gave up on: ${*:2}" && exit 1; }
    sleep 1
  done
}
pause() { sleep $(($1 * patience)); }
shot() { import -window root "$trial/$1.png"; }
found() { compgen -G "$1"; }
gone() { ! found "$1"; }

if [[ $installer == *.deb ]]; then
  inside=/trial data=$trial/home/.local/share/PolypStudio
  enter() { # with no network but its own loopback, which is down
    # shellcheck disable=SC2016
    unshare --mount --net bash -c 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" &&
      mount --rbind /sys "$0/sys" && mount --bind "$1" "$0/trial" &&
      mount --bind /tmp/.X11-unix "$0/tmp/.X11-unix" && exec chroot "$0" "${@:2}"' \
      "$root" "$trial" env -i HOME=/trial/home DISPLAY="$DISPLAY" LANG=C.UTF-8 \
      PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "$@"
  }
  prepare() {
    [[ -d $root ]] || debootstrap --variant=minbase bookworm "$root" >"$work/debootstrap.log"
    mkdir -p "$root/trial" "$root/tmp/.X11-unix"
    # What the package declares, and no more, is fetched before the network goes.
    for package in ${last:+"$last"} "$installer"; do
      chroot "$root" apt-get satisfy -qq --no-install-recommends \
        "$(dpkg-deb --field "$package" Depends)" >>"$work/apt.log" 2>&1
    done
    gone "$root/usr/bin/python*"
  }
  install() {
    cp "$1" "$trial/p.deb"
    enter dpkg --install /trial/p.deb
    grep polyp "$root/usr/share/mime/globs"
  }
  cli() { enter polypstudio "$@"; }
  offline_cli() { cli "$@"; }
  window() { enter polypstudio "$@"; }
  uninstall() { enter dpkg --purge "$(dpkg-deb --field "$installer" Package)"; }
  program=$root/opt/polypstudio
else
  export WINEPREFIX=$work/wine WINEDEBUG=-all KMP_AFFINITY=disabled
  export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml="
  local_data=$WINEPREFIX/drive_c/users/$(whoami)/AppData/Local
  inside=Z:$trial data=$local_data/PolypStudio program=$local_data/Programs/PolypStudio
  prepare() {
    rm -rf "$WINEPREFIX"
    wineboot --init && wine winecfg -v win10 && wineserver --wait
    local system=$WINEPREFIX/drive_c/windows/system32
    cp "$UCRTBASE" "$system/ucrtbase.dll"
    x86_64-w64-mingw32-gcc -shared -o "$system/bcryptprimitives.dll" "$here/wine_prng.c"
  }
  install() {
    wine "$1" /S
    find "$WINEPREFIX" -name PolypStudio.lnk | grep "Start Menu"
    wine reg query 'HKCU\Software\Classes\PolypStudio.Project\shell\open\command' | grep window
  }
  cli() { wine "$program/polypstudio.exe" "$@" </dev/null 2>&1 | cat; }
  offline_cli() { # wine's server opens the sockets, so it must start anew without the network
    wineserver --wait
    local as_user=()
    ((EUID == 0)) || as_user=(--map-current-user)
    unshare --net "${as_user[@]}" wine "$program/polypstudio.exe" "$@" </dev/null 2>&1 | cat
    wineserver --wait
  }
  window() { # with no console, as a double click starts it
    wine start /wait "$(winepath --windows "$program/polypstudio-window.exe")" "$@" </dev/null 2>&1 | cat
  }
  uninstall() { wine "$program/uninstall-polypstudio.exe" /S; }
fi

draw_mask() { # PICTURE MASK: a square in the middle
  mkdir -p "$(dirname "$2")"
  convert -size 60x60 xc:white -background black -gravity center \
    -extent "$(identify -format %wx%h "$1")" "$2"
}
make_old_project() {
  cli frames "$inside/clip.mp4" --index 5 --out "$inside/old-frames"
  draw_mask "$trial/old-frames/000005.png" "$trial/old-masks/000005.png"
  cli import "$inside/old.polyp" "$inside/clip.mp4" --masks "$inside/old-masks"
  cli export "$inside/old.polyp" --out "$inside/old-export"
}
open_project() { # NAME: it opens on its worklist, and F4 shows the picture
  window "$inside/$1.polyp" &
  shown=$!
  wait_for 120 xdotool search --onlyvisible --name "$1.polyp.*PolypStudio"
  pause 8 && shot "$1-worklist" && xdotool key F4
  wait_for 60 xdotool search --onlyvisible --name "clip.*PolypStudio"
}
open_old_project() {
  open_project old
  pause 5 && xdotool key Right Right Right Right Right && pause 3 && shot old-project
  xdotool key ctrl+q
  wait "$shown"
  cli export "$inside/old.polyp" --out "$inside/new-export"
  compare -metric AE "$trial"/{old,new}-export/clip/masks/000005.png null:
  echo " pixels of the old project's mask differ"
}
write_results() {
  cli study table "$inside/study.polyp" "$inside/samples/patients.xlsx" | tee "$trial/table.txt"
  grep -q P001 "$trial/table.txt"
  cli study results "$inside/study.polyp" --out "$inside/results"
  grep -q "image/svg" "$trial/results/results.html" # the chart, which needs the lesion from the click
  grep -qa "^%PDF" "$trial/results/results.pdf"
}
read_dicom() { # The two samples hold the same picture, and each needs a codec that is loaded by name.
  for name in jpeg-ls lossless-jpeg; do
    cli frames "$inside/samples/$name.dcm" --index 0 --out "$inside/$name"
  done
  cmp "$trial"/{jpeg-ls,lossless-jpeg}/000000.png
}
find_lettering() {
  cli frames "$inside/clip.mp4" --index 5 --out "$inside/lettered"
  local picture=$trial/lettered/000005.png
  draw_mask "$picture" "$trial/lettered-masks/000005.png"
  mogrify -font DejaVu-Sans -pointsize 26 -fill white -gravity center \
    -annotate +0-90 "DOE, JANE 04.07.1961" "$picture"
  cli import "$inside/lettered.polyp" "$inside/lettered" --masks "$inside/lettered-masks"
  offline_cli export "$inside/lettered.polyp" --out "$inside/blanked" --deidentify |
    tee "$trial/blanked.txt"
  grep -q "lettering area" "$trial/blanked.txt"
}

rm -rf "$trial" && mkdir -p "$trial/home" && cp "$clip" "$trial/clip.mp4"
cp -r "$here/samples" "$trial"
Xvfb "$DISPLAY" -ac -screen 0 1440x900x24 >/dev/null 2>&1 &
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
wait_for 20 xdotool getmouselocation
openbox >/dev/null 2>&1 &

# A command before && would not stop the script if it failed, so each has its own line.
prepare
if [[ $last ]]; then
  step "the last release" && install "$last"
  make_old_project
else
  step "no last release was given, so installing over it is not tried"
fi
step install && install "$installer"
(cd "$program" && sha256sum --quiet --check SHA256SUMS && grep -q x264 THIRD-PARTY-NOTICES.txt)
left=$(cd "$program" && find _internal -type f | grep -vxFf <(cut -c67- SHA256SUMS) || true)
[[ -z $left ]] || { echo "left over from the last release: $left" && exit 1; }
step doctor && cli doctor
step segment && cli segment "$inside/clip.mp4" --out "$inside/masks" --cache
cli import "$inside/study.polyp" "$inside/clip.mp4"

[[ -z $last ]] || { step "the last release's project" && open_old_project; }

step "the window"
mkdir -p "$data" && printf '[adapt]\nframes=24\nsteps=4\n' >"$data/settings.ini"
open_project study
pause 10 && xdotool key shift+Right shift+Right shift+Right && pause 2 && shot window
xdotool key w && pause 25 && xdotool mousemove 700 400 click 1 && pause 10 && shot click
xdotool key Return && pause 1 && xdotool key Right && pause 1 && xdotool key n && pause 1

step adapt
xdotool key ctrl+shift+m && pause 4 && shot offer && xdotool key Return
wait_for 900 found "$data/models/*.gallery"
pause 8 && shot verdict && xdotool key Escape && pause 2 && xdotool key ctrl+q
wait "$shown"

step export && cli export "$inside/study.polyp" --out "$inside/export" --format coco
cli report "$inside/study.polyp" --out "$inside/report"
step "a study's results" && write_results
step DICOM && read_dicom
step "lettering, offline" && find_lettering
step reinstall && install "$installer"
cli --version
step uninstall && uninstall
wait_for 60 gone "$program"
found "$data/models/*.safetensors"
gone "$data/*.log"
step "all is well"
