"""Qt Quick on Vulkan: prints a checksum of six grabbed frames of a turning scene. It needs a display."""

import hashlib
import os
import tempfile
from pathlib import Path

os.environ.update(QSG_RHI_BACKEND="vulkan", QT_QPA_PLATFORM="xcb", QML_DISABLE_DISK_CACHE="1")

from PySide6.QtCore import QUrl
from PySide6.QtGui import QGuiApplication
from PySide6.QtQuick import QQuickView

FRAMES = 6
# It grabs in QML, since grabWindow() from Python hangs with the threaded render loop. The turned clip uses the stencil.
SCENE = """
import QtQuick
Rectangle {
    id: root; width: 96; height: 96; color: "navy"
    property int step: 0
    function grab() {
        grabToImage(result => {
            result.saveToFile(Qt.resolvedUrl(step + ".ppm"))
            if (step + 1 == %d) Qt.quit(); else { step++; grab() }
        })
    }
    Rectangle {
        x: 16; y: 16; width: 64; height: 64; rotation: root.step * 9; clip: true
        gradient: Gradient { GradientStop { position: 0; color: "red" } GradientStop { position: 1; color: "gold" } }
        Rectangle { x: 40; width: 40; height: 40; radius: 20; color: "white"; opacity: 0.5; layer.enabled: true }
    }
}
"""

application = QGuiApplication([])
view = QQuickView()
view.engine().quit.connect(application.quit)
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "scene.qml").write_text(SCENE % FRAMES)
    view.setSource(QUrl.fromLocalFile(f"{folder}/scene.qml"))
    view.show()
    view.rootObject().grab()
    application.exec()
    frames = [Path(folder, f"{step}.ppm").read_bytes() for step in range(FRAMES)]
assert len(set(frames)) == FRAMES
print("checksum", hashlib.sha256(b"".join(frames)).hexdigest()[:16])
del view
