# Domains and classes are spelt as DomainBed's folders. Names, counts, addresses and checksums are those
# published by each dataset's authors, DomainBed, Dassl, WILDS and torchvision. Copies are tried in their order.
pacs:
  title: PACS
  domains: {art_painting: 2048, cartoon: 2344, photo: 1670, sketch: 3929}
  domain_aliases: {art: art_painting}
  classes: [dog, elephant, giraffe, guitar, horse, house, person]
  terms: No licence was found, so no right to rehost the images is known.
  citation: Li et al., "Deeper, Broader and Artier Domain Generalization", ICCV 2017.
  copies:
    - files:  # every image of pacs-siglip came from this commit
        - file: PACS.zip
          url: https://github.com/MachineLearning2020/Homework3-PACS/archive/d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip
    - files:
        - {file: PACS.zip, url: "https://drive.google.com/uc?id=1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd"}
    - files: [{file: PACS.tar.gz, url: "hf:PTeterwak/DomainBed_OOP/all/PACS.tar.gz"}]
    - files: [{file: pacs.zip, url: "https://drive.google.com/uc?id=1m4X4fROCCXMO0lRLrr6Zz9Vb3974NWhE"}]  # Dassl's
    - hub_dataset: flwrlabs/pacs

vlcs:
  title: VLCS
  domains: {Caltech101: 1415, LabelMe: 2656, SUN09: 3282, VOC2007: 3376}
  domain_aliases: {caltech: Caltech101, pascal: VOC2007, voc: VOC2007, sun: SUN09}
  classes: [bird, car, chair, dog, person]
  class_aliases: {"0": bird, "1": car, "2": chair, "3": dog, "4": person}
  terms: The images come from four datasets. No licence was found, so no right to rehost them is known.
  citation: >-
    Fang et al., "Unbiased Metric Learning: On the Utilization of Multiple Datasets and Web Images for Softening
    Bias", ICCV 2013.
  copies:
    - files:
        - {file: VLCS.tar.gz, url: "https://drive.google.com/uc?id=1skwblH1_okBwxWxmRsp9_qi15hyPpxg8"}
    # Dassl's copy is left out: it appears to be scaled to 227 pixels, which would change the scores.
    - files: [{file: VLCS.tar.gz, url: "hf:PTeterwak/DomainBed_OOP/all/VLCS.tar.gz"}]

office_home:
  title: OfficeHome
  domains: {Art: 2427, Clipart: 4365, Product: 4439, Real World: 4357}
  classes: [
    Alarm_Clock, Backpack, Batteries, Bed, Bike, Bottle, Bucket, Calculator, Calendar, Candles, Chair, Clipboards,
    Computer, Couch, Curtains, Desk_Lamp, Drill, Eraser, Exit_Sign, Fan, File_Cabinet, Flipflops, Flowers, Folder,
    Fork, Glasses, Hammer, Helmet, Kettle, Keyboard, Knives, Lamp_Shade, Laptop, Marker, Monitor, Mop, Mouse, Mug,
    Notebook, Oven, Pan, Paper_Clip, Pen, Pencil, Postit_Notes, Printer, Push_Pin, Radio, Refrigerator, Ruler,
    Scissors, Screwdriver, Shelf, Sink, Sneakers, Soda, Speaker, Spoon, TV, Table, Telephone, ToothBrush, Toys,
    Trash_Can, Webcam]
  terms: Fair use for non-commercial research and education. Third parties hold the copyright; rehosting is not granted.
  citation: Venkateswara et al., "Deep Hashing Network for Unsupervised Domain Adaptation", CVPR 2017.
  copies:
    - files:
        - {file: office_home.zip, url: "https://drive.google.com/uc?id=1uY0pj7oFsjMxRwaD3Sxy0jgel0fsYXLC"}
    - hub_dataset: flwrlabs/office-home@d430d44779e929b335be368ab3456484e5de36bb

terra_incognita:
  title: TerraIncognita
  domains: {location_100: 4879, location_38: 9767, location_43: 4020, location_46: 6122}
  domain_aliases: {L100: location_100, L38: location_38, L43: location_43, L46: location_46}
  classes: [bird, bobcat, cat, coyote, dog, empty, opossum, rabbit, raccoon, squirrel]
  class_aliases: {landscape: empty}
  terms: &traps_terms Reported to be under CDLA-Permissive-1.0, which allows rehosting with attribution and the licence.
  citation: &traps_citation Beery et al., "Recognition in Terra Incognita", ECCV 2018.
  copies:
    - files:
        - file: eccv_18_all_images_sm.tar.gz
          url: https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/eccv_18_all_images_sm.tar.gz
        - file: eccv_18_annotations.tar.gz
          url: https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/eccv_18_annotations.tar.gz

domain_net:
  title: DomainNet
  domains: {clipart: 48129, infograph: 51605, painting: 72266, quickdraw: 172500, real: 172947, sketch: 69128}
  classes: [
    The_Eiffel_Tower, The_Great_Wall_of_China, The_Mona_Lisa, aircraft_carrier, airplane, alarm_clock, ambulance,
    angel, animal_migration, ant, anvil, apple, arm, asparagus, axe, backpack, banana, bandage, barn, baseball,
    baseball_bat, basket, basketball, bat, bathtub, beach, bear, beard, bed, bee, belt, bench, bicycle, binoculars,
    bird, birthday_cake, blackberry, blueberry, book, boomerang, bottlecap, bowtie, bracelet, brain, bread, bridge,
    broccoli, broom, bucket, bulldozer, bus, bush, butterfly, cactus, cake, calculator, calendar, camel, camera,
    camouflage, campfire, candle, cannon, canoe, car, carrot, castle, cat, ceiling_fan, cell_phone, cello, chair,
    chandelier, church, circle, clarinet, clock, cloud, coffee_cup, compass, computer, cookie, cooler, couch, cow,
    crab, crayon, crocodile, crown, cruise_ship, cup, diamond, dishwasher, diving_board, dog, dolphin, donut, door,
    dragon, dresser, drill, drums, duck, dumbbell, ear, elbow, elephant, envelope, eraser, eye, eyeglasses, face,
    fan, feather, fence, finger, fire_hydrant, fireplace, firetruck, fish, flamingo, flashlight, flip_flops,
    floor_lamp, flower, flying_saucer, foot, fork, frog, frying_pan, garden, garden_hose, giraffe, goatee,
    golf_club, grapes, grass, guitar, hamburger, hammer, hand, harp, hat, headphones, hedgehog, helicopter, helmet,
    hexagon, hockey_puck, hockey_stick, horse, hospital, hot_air_balloon, hot_dog, hot_tub, hourglass, house,
    house_plant, hurricane, ice_cream, jacket, jail, kangaroo, key, keyboard, knee, knife, ladder, lantern, laptop,
    leaf, leg, light_bulb, lighter, lighthouse, lightning, line, lion, lipstick, lobster, lollipop, mailbox, map,
    marker, matches, megaphone, mermaid, microphone, microwave, monkey, moon, mosquito, motorbike, mountain, mouse,
    moustache, mouth, mug, mushroom, nail, necklace, nose, ocean, octagon, octopus, onion, oven, owl, paint_can,
    paintbrush, palm_tree, panda, pants, paper_clip, parachute, parrot, passport, peanut, pear, peas, pencil,
    penguin, piano, pickup_truck, picture_frame, pig, pillow, pineapple, pizza, pliers, police_car, pond, pool,
    popsicle, postcard, potato, power_outlet, purse, rabbit, raccoon, radio, rain, rainbow, rake, remote_control,
    rhinoceros, rifle, river, roller_coaster, rollerskates, sailboat, sandwich, saw, saxophone, school_bus,
    scissors, scorpion, screwdriver, sea_turtle, see_saw, shark, sheep, shoe, shorts, shovel, sink, skateboard,
    skull, skyscraper, sleeping_bag, smiley_face, snail, snake, snorkel, snowflake, snowman, soccer_ball, sock,
    speedboat, spider, spoon, spreadsheet, square, squiggle, squirrel, stairs, star, steak, stereo, stethoscope,
    stitches, stop_sign, stove, strawberry, streetlight, string_bean, submarine, suitcase, sun, swan, sweater,
    swing_set, sword, syringe, t-shirt, table, teapot, teddy-bear, telephone, television, tennis_racquet, tent,
    tiger, toaster, toe, toilet, tooth, toothbrush, toothpaste, tornado, tractor, traffic_light, train, tree,
    triangle, trombone, truck, trumpet, umbrella, underwear, van, vase, violin, washing_machine, watermelon,
    waterslide, whale, wheel, windmill, wine_bottle, wine_glass, wristwatch, yoga, zebra, zigzag]
  terms: Fair use for non-commercial research and education. Third parties hold the copyright; rehosting is not granted.
  citation: Peng et al., "Moment Matching for Multi-Source Domain Adaptation", ICCV 2019.
  copies:
    - files:
        - {file: clipart.zip, md5: cd0d8f2d77a4e181449b78ed62bccf1e, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/groundtruth/clipart.zip"}
        - {file: infograph.zip, md5: 720380b86f9e6ab4805bb38b6bd135f8, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/infograph.zip"}
        - {file: painting.zip, md5: 1ae32cdb4f98fe7ab5eb0a351768abfd, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/groundtruth/painting.zip"}
        - {file: quickdraw.zip, md5: bdc1b6f09f277da1a263389efe0c7a66, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/quickdraw.zip"}
        - {file: real.zip, md5: dcc47055e8935767784b7162e7c7cca6, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/real.zip"}
        - {file: sketch.zip, md5: 658d8009644040ff7ce30bb2e820850f, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/sketch.zip"}
        - {file: clipart_train.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/clipart_train.txt"}
        - {file: clipart_test.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/clipart_test.txt"}
        - {file: infograph_train.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/infograph_train.txt"}
        - {file: infograph_test.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/infograph_test.txt"}
        - {file: painting_train.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/painting_train.txt"}
        - {file: painting_test.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/painting_test.txt"}
        - {file: quickdraw_train.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/quickdraw_train.txt"}
        - {file: quickdraw_test.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/quickdraw_test.txt"}
        - {file: real_train.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/real_train.txt"}
        - {file: real_test.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/real_test.txt"}
        - {file: sketch_train.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/sketch_train.txt"}
        - {file: sketch_test.txt, url: "http://csr.bu.edu/ftp/visda/2019/multi-source/domainnet/txt/sketch_test.txt"}
    - hub_dataset: wltjr1007/DomainNet

rotated_mnist:
  title: RotatedMNIST
  domains: {"0": 11667, "15": 11667, "30": 11667, "45": 11667, "60": 11666, "75": 11666}
  classes: &digits ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]
  terms: &mnist_terms Generated from MNIST (LeCun, Cortes and Burges), whose licence has not been verified.
  citation: Ghifary et al., "Domain Generalization for Object Recognition with Multi-task Autoencoders", ICCV 2015.
  copies: &mnist
    - files:
        - file: train-images-idx3-ubyte.gz
          md5: f68b3c2dcbeaaa9fbdd348bbdeb94873
          url: https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz
        - file: train-labels-idx1-ubyte.gz
          md5: d53e105ee54ea40749a09fcbcd1e9432
          url: https://ossci-datasets.s3.amazonaws.com/mnist/train-labels-idx1-ubyte.gz
        - file: t10k-images-idx3-ubyte.gz
          md5: 9fb629c4189551a2d022fa330f9573f3
          url: https://ossci-datasets.s3.amazonaws.com/mnist/t10k-images-idx3-ubyte.gz
        - file: t10k-labels-idx1-ubyte.gz
          md5: ec29112dd5afa0611ce80d1b7f02629c
          url: https://ossci-datasets.s3.amazonaws.com/mnist/t10k-labels-idx1-ubyte.gz
    - hub_dataset: ylecun/mnist

colored_mnist:
  title: ColoredMNIST
  domains: {"+90%": 23334, "+80%": 23333, "-90%": 23333}
  classes: ["0", "1"]
  terms: *mnist_terms
  citation: Arjovsky et al., "Invariant Risk Minimization", 2019.
  copies: *mnist

shortcut_mnist:
  title: Shaded and textured MNIST
  domains: {plain: 23334, shaded: 23333, textured: 23333}
  classes: *digits
  terms: *mnist_terms
  citation: Sivaprasad et al., "Reappraising Domain Generalization in Neural Networks", section 3.
  copies: *mnist

office31:
  title: Office-31
  domains: {amazon: 2817, dslr: 498, webcam: 795}
  classes: [
    back_pack, bike, bike_helmet, bookcase, bottle, calculator, desk_chair, desk_lamp, desktop_computer, file_cabinet,
    headphones, keyboard, laptop_computer, letter_tray, mobile_phone, monitor, mouse, mug, paper_notebook, pen, phone,
    printer, projector, punchers, ring_binder, ruler, scissors, speaker, stapler, tape_dispenser, trash_can]
  terms: No licence was found, so no right to rehost the images is known.
  citation: Saenko et al., "Adapting Visual Category Models to New Domains", ECCV 2010.
  copies:
    - files:
        - file: office31.zip
          url: https://github.com/syorami/DDC-transfer-learning/archive/9090f7fdd7c149c6158c5145b516abee97bb0944.zip

digits:
  title: Digits from MNIST, MNIST-M and USPS
  known_by_layout: true
  domains: {mnist: 2000, mnist_m: 2000, usps: 2000}
  classes: *digits
  terms: >-
    No licence has been verified for any of the three, and MNIST-M's backgrounds are BSDS500's photographs, so no
    right to rehost the images is known.
  citation: >-
    LeCun et al., "Gradient-Based Learning Applied to Document Recognition", 1998 (MNIST); Ganin et al.,
    "Domain-Adversarial Training of Neural Networks", JMLR 2016 (MNIST-M); Hull, "A Database for Handwritten Text
    Recognition Research", 1994 (USPS).
  copies:
    - files:
        - file: mnist_m.zip  # with MNIST's own files
          url: https://github.com/ShichengChen/Domain-Adversarial-Training-of-Neural-Networks/archive/dae4e088b27b9e0d6c8d586fa9972f86c97cb503.zip
        - file: usps.h5
          md5: 355df6b942eb766252e0340bc019b0b9
          url: https://raw.githubusercontent.com/niuers/Learning-From-Data-A-Short-Course/879a698b960e5867f7c2b11f8938fa89c3d21839/data/usps.h5

traps:
  title: A sample of TerraIncognita's camera traps
  known_by_layout: true
  domains: {location_100: 208, location_38: 210, location_43: 73, location_46: 196}
  classes: [bird, bobcat, cat, coyote, dog, opossum, rabbit, raccoon, squirrel]
  terms: *traps_terms
  citation: *traps_citation
  copies:
    - files:
        - file: traps.zip
          url: https://github.com/ACM40960/project-projects-in-maths-modelling/archive/6be80514b221678d68cd5aa7d8a0c83e52a52132.zip

blood:
  title: White blood cells from three sources
  known_by_layout: true
  domains: {bccd: 351, cellavision: 100, jtsc: 300}
  classes: [basophil, eosinophil, lymphocyte, monocyte, neutrophil]
  terms: >-
    The repository of jtsc and cellavision is under GPL-3.0, and asks you to acknowledge Jiangxi Tecom Science
    Corporation and the CellaVision blog. That of bccd states no licence, so no right to rehost the images is known.
  citation: >-
    Zheng et al., "Fast and Robust Segmentation of White Blood Cell Images by Self-supervised Learning", Micron 2018
    (jtsc and cellavision); the BCCD images, with the labels of the repository dhruvp/wbc-classification (bccd).
  copies:
    - files:
        - file: segmentation_WBC.zip
          url: https://github.com/zxaoyou/segmentation_WBC/archive/fa9c01622f52bccb9aeb8a6f2628f564e377767d.zip
        - file: wbc-classification.zip
          url: https://github.com/dhruvp/wbc-classification/archive/0b22eb2084b1004d464fb5ab87adc85ab94b2079.zip

camelyon17:
  title: Camelyon17 (WILDS)
  known_by_layout: true
  domains: {hospital_0: null, hospital_1: null, hospital_2: null, hospital_3: null, hospital_4: null}
  classes: [normal, tumor]
  protocol:
    official_split: Train on hospitals 0, 3 and 4, validate on hospital 1, and test on hospital 2.
    headline_metric: accuracy
  terms: CC0, as WILDS states.
  citation: >-
    Bandi et al., "From Detection of Individual Metastases to Classification of Lymph Node Status at the Patient
    Level: The CAMELYON17 Challenge", IEEE Transactions on Medical Imaging, 2018; as prepared by WILDS.
  copies:
    - files:
        - {file: camelyon17.tar.gz, url: "https://worksheets.codalab.org/rest/bundles/0xe45e15f39fb54e9d9e919556af67aabe/contents/blob/"}
    - hub_dataset: wltjr1007/Camelyon17-WILDS

iwildcam:
  title: iWildCam (WILDS)
  known_by_layout: true
  domains: {}
  classes: []
  protocol:
    official_split: Validate and test on cameras that training has not seen. WILDS pools all test rows for its macro-F1.
    headline_metric: macro_f1
  terms: CDLA-Permissive-1.0, as WILDS states.
  citation: Beery et al., "The iWildCam 2020 Competition Dataset", 2020; as prepared by WILDS.
  copies:
    - files:
        - {file: iwildcam.tar.gz, url: "https://worksheets.codalab.org/rest/bundles/0x6313da2b204647e79a14b468131fcd64/contents/blob/"}

waterbirds:
  title: Waterbirds
  known_by_layout: true
  domains: {land: null, water: null}
  classes: [landbird, waterbird]
  protocol:
    official_split: Every split has both backgrounds. In training, most birds are on the background that suits them.
    headline_metric: worst_group_accuracy
  terms: Restricted to non-commercial research and education, as WILDS states.
  citation: >-
    Sagawa et al., "Distributionally Robust Neural Networks for Group Shifts: On the Importance of Regularization
    for Worst-Case Generalization", ICLR.
  copies:
    - files:
        - {file: waterbirds.tar.gz, url: "https://nlp.stanford.edu/data/dro/waterbird_complete95_forest2water2.tar.gz"}
    - files:
        - {file: waterbirds.tar.gz, url: "https://worksheets.codalab.org/rest/bundles/0x505056d5cdea4e4eaa0e242cbfe2daa4/contents/blob/"}

nico_plus_plus:
  title: NICO++
  domains: {autumn: null, dim: null, grass: null, outdoor: null, rock: null, water: null}
  classes: []
  protocol:
    official_split: >-
      Hold out a pair of domains: autumn and rock, dim and grass, or outdoor and water. Train and validate on the
      other domains' train and val lists, and test on the pair's test lists.
    headline_metric: accuracy
  target_sets: [[autumn, rock], [dim, grass], [outdoor, water]]
  terms: Free for non-commercial research, as its authors state.
  citation: 'Zhang et al., "NICO++: Towards Better Benchmarking for Domain Generalization", CVPR 2023.'
  copies: []
