"""Robust estimators, and the geometry around them."""

from typing import TYPE_CHECKING

from .._lazy_imports import export_lazily

if TYPE_CHECKING:
    from .batch import fit_batch as fit_batch
    from .camera import Camera as Camera
    from .custom import fit_custom as fit_custom
    from .instances import fit_instances as fit_instances
    from .iterations import iterations_needed as iterations_needed
    from .maps import fit_affine as fit_affine
    from .maps import fit_homography as fit_homography
    from .maps import fit_rigid as fit_rigid
    from .maps import fit_similarity as fit_similarity
    from .options import FitOptions as FitOptions
    from .point import fit_point as fit_point
    from .poses import fit_absolute_pose as fit_absolute_pose
    from .poses import fit_essential as fit_essential
    from .poses import fit_fundamental as fit_fundamental
    from .primitives import fit_circle as fit_circle
    from .primitives import fit_cylinder as fit_cylinder
    from .primitives import fit_ellipse as fit_ellipse
    from .primitives import fit_line as fit_line
    from .primitives import fit_plane as fit_plane
    from .primitives import fit_sphere as fit_sphere
    from .result import Fit as Fit
    from .rig import Rig as Rig
    from .rig import fit_rig_absolute_pose as fit_rig_absolute_pose
    from .rig import fit_rig_relative_pose as fit_rig_relative_pose
    from .rotation import fit_rotation as fit_rotation
    from .triangulation import triangulate as triangulate
    from .two_view import fit_two_view as fit_two_view
else:
    __getattr__, __all__ = export_lazily(
        __name__,
        batch=["fit_batch"],
        camera=["Camera"],
        custom=["fit_custom"],
        instances=["fit_instances"],
        iterations=["iterations_needed"],
        maps=["fit_affine", "fit_homography", "fit_rigid", "fit_similarity"],
        options=["FitOptions"],
        point=["fit_point"],
        poses=["fit_absolute_pose", "fit_essential", "fit_fundamental"],
        primitives=[
            "fit_circle",
            "fit_cylinder",
            "fit_ellipse",
            "fit_line",
            "fit_plane",
            "fit_sphere",
        ],
        result=["Fit"],
        rig=["Rig", "fit_rig_absolute_pose", "fit_rig_relative_pose"],
        rotation=["fit_rotation"],
        triangulation=["triangulate"],
        two_view=["fit_two_view"],
    )
