{frame_tiny: {mmocc: 1, config: {model: {type: VideoDetector, size: &id012 !!python/tuple [32, 48],
        backbone_weights: null, visibility: &id013 {type: VisibilityHead, channels: 32, stride: 8},
        detector: &id014 {type: FasterRCNN, data_preprocessor: &id053 {type: DetDataPreprocessor,
            mean: &id066 [123.675, 116.28, 103.53], std: &id067 [58.395, 57.12, 57.375], bgr_to_rgb: true,
            pad_size_divisor: 8}, backbone: &id054 {type: ResNet, depth: 18, num_stages: 2, strides: &id075 !!python/tuple [
              1, 2], dilations: !!python/tuple [1, 1], out_indices: !!python/tuple [1], frozen_stages: -1,
            norm_eval: false, stem_channels: 16, base_channels: 16}, neck: &id055 {type: ChannelMapper,
            in_channels: [32], out_channels: 32, kernel_size: 1}, rpn_head: &id056 {type: RPNHead,
            in_channels: 32, feat_channels: 32, anchor_generator: {type: AnchorGenerator, scales: [
                2.25, 4], ratios: [1.0], strides: &id001 [8]}, bbox_coder: &id068 {type: DeltaXYWHBBoxCoder,
              clip_border: false}, loss_cls: &id069 {type: CrossEntropyLoss, use_sigmoid: true}, loss_bbox: &id002 {
              type: L1Loss}}, roi_head: {type: StandardRoIHead, bbox_roi_extractor: &id057 {type: SingleRoIExtractor,
              roi_layer: {type: RoIAlign, output_size: 4, sampling_ratio: 1}, out_channels: 32, featmap_strides: *id001},
            bbox_head: {type: Shared2FCBBoxHead, in_channels: 32, fc_out_channels: 128, roi_feat_size: 4,
              num_classes: 1, reg_class_agnostic: true, bbox_coder: &id058 {type: DeltaXYWHBBoxCoder,
                target_stds: [0.1, 0.1, 0.2, 0.2], clip_border: false}, loss_bbox: *id002}}, train_cfg: &id059 {
            rpn: {assigner: {type: IgnoringIoUAssigner, pos_iou_thr: 0.5, neg_iou_thr: 0.3, min_pos_iou: 0.2},
              sampler: {type: RandomSampler, num: 64, pos_fraction: 0.5, add_gt_as_proposals: false},
              allowed_border: -1, pos_weight: -1}, rpn_proposal: {nms_pre: 100, max_per_img: 32, nms: &id003 {
                type: nms, iou_threshold: 0.7}, min_bbox_size: 0}, rcnn: {assigner: &id071 {type: IgnoringIoUAssigner,
                pos_iou_thr: 0.5, neg_iou_thr: 0.5, match_low_quality: false}, sampler: {type: RandomSampler,
                num: 24, pos_fraction: 0.35}, pos_weight: -1}}, test_cfg: &id060 {rpn: {nms_pre: 300,
              max_per_img: 100, nms: *id003, min_bbox_size: 0}, rcnn: &id072 {score_thr: 0.001, nms: {
                type: nms, iou_threshold: 0.3}, max_per_img: 100}}}}, custom_imports: &id015 {imports: [
          mmocc]}, default_scope: mmdet, data_root: null, validate: false, save_every: 500, train_dataloader: &id016 {
        num_workers: 0, sampler: {type: VIDSequenceSampler}, dataset: {type: ClipDataset}, batch_size: 1},
      test_evaluator: &id017 {type: OccludedInstanceMetric}, randomness: &id018 {seed: 0}, env_cfg: &id019 {
        mp_cfg: {opencv_num_threads: 0}, dist_cfg: {backend: nccl}}, default_hooks: &id020 {logger: {
          type: LoggerHook, interval: 50, interval_exp_name: 1000000000}}, log_processor: &id021 {
        window_size: 50, by_epoch: false}, _augment: &id005 [&id004 {type: ClipFlip}], optim_wrapper: &id022 {
        type: OptimWrapper, optimizer: {type: AdamW, weight_decay: 0.01}, clip_grad: &id035 {max_norm: 1.25}},
      stages: &id032 {frame: &id023 {steps: 1000, memory: false, stills: true, train_dataloader: {
            batch_size: 8, dataset: &id073 {pipeline: [*id004, {type: DropHidden}]}}, auto_scale_lr: &id036 {
            base_batch_size: 8}, optim_wrapper: &id026 {optimizer: {lr: 0.003}}, param_scheduler: [
            &id006 {type: LinearLR, start_factor: 0.05, end: 50, by_epoch: false}, {type: CosineAnnealingLR,
              begin: 50, end: 1000, eta_min_ratio: 0.05, by_epoch: false}]}, video: {steps: 1000,
          train_dataloader: &id024 {batch_size: 4, sampler: {clip_length: 5, stride: !!python/tuple [
                1, 2, 3]}, dataset: &id074 {pipeline: *id005}}, auto_scale_lr: &id025 {base_batch_size: 4},
          optim_wrapper: {optimizer: {lr: 0.008}}, param_scheduler: &id027 [*id006, {type: CosineAnnealingLR,
              begin: 50, end: 1000, eta_min_ratio: 0.02, by_epoch: false}]}}}, classes: &id028 !!python/tuple [
      nut, bolt], state_dict: {detector: &id029 {backbone: &id061 {conv1: &id093 {weight: torch.float32
              16 3 7 7}, bn1: &id007 {weight: torch.float32 16, bias: torch.float32 16, running_mean: torch.float32
              16, running_var: torch.float32 16, num_batches_tracked: torch.int64}, layer1: {'0': &id009 {
              conv1: &id008 {weight: torch.float32 16 16 3 3}, bn1: *id007, conv2: *id008, bn2: *id007},
            '1': *id009}, layer2: {'0': {conv1: {weight: torch.float32 32 16 3 3}, bn1: &id010 {weight: torch.float32
                  32, bias: torch.float32 32, running_mean: torch.float32 32, running_var: torch.float32
                  32, num_batches_tracked: torch.int64}, conv2: &id011 {weight: torch.float32 32 32
                  3 3}, bn2: *id010, downsample: {'0': {weight: torch.float32 32 16 1 1}, '1': *id010}},
            '1': {conv1: *id011, bn1: *id010, conv2: *id011, bn2: *id010}}}, neck: &id062 {convs: {
            '0': {conv: {weight: torch.float32 32 32 1 1, bias: torch.float32 32}}}}, rpn_head: &id063 {
          rpn_conv: &id034 {weight: torch.float32 32 32 3 3, bias: torch.float32 32}, rpn_cls: {weight: torch.float32
              2 32 1 1, bias: torch.float32 2}, rpn_reg: {weight: torch.float32 8 32 1 1, bias: torch.float32
              8}}, roi_head: {bbox_head: {fc_cls: &id064 {weight: torch.float32 3 128, bias: torch.float32
                3}, fc_reg: &id065 {weight: torch.float32 4 128, bias: torch.float32 4}, shared_fcs: {
              '0': &id038 {weight: torch.float32 128 512, bias: torch.float32 128}, '1': &id051 {
                weight: torch.float32 128 128, bias: torch.float32 128}}}}}, visibility: &id030 {
        taught: torch.bool, layers: {'1': {weight: torch.float32 288, bias: torch.float32 288}, '2': {
            weight: torch.float32 64 288, bias: torch.float32 64}, '4': &id081 {weight: torch.float32
              1 64, bias: torch.float32 1}}}}, training: null}, convgru_tiny: {mmocc: 1, config: {
      model: {type: VideoDetector, size: *id012, backbone_weights: null, visibility: *id013, detector: *id014,
        temporal: {type: ConvGRUNeck, channels: 32}}, custom_imports: *id015, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: *id016, test_evaluator: *id017,
      randomness: *id018, env_cfg: *id019, default_hooks: *id020, log_processor: *id021, _augment: *id005,
      optim_wrapper: *id022, stages: {frame: *id023, video: {steps: 1000, train_dataloader: *id024,
          auto_scale_lr: *id025, optim_wrapper: *id026, param_scheduler: *id027}}}, classes: *id028,
    state_dict: &id031 {detector: *id029, temporal: {cell: &id033 {from_frame: {weight: torch.float32
              96 32 3 3, bias: torch.float32 96}, gates_from_memory: {weight: torch.float32 64 32
              3 3}, from_memory: *id011}}, visibility: *id030}, training: null}, stmm_tiny: {mmocc: 1,
    config: {model: {type: VideoDetector, size: *id012, backbone_weights: null, visibility: *id013,
        detector: *id014, temporal: {type: STMMNeck, channels: 32}}, custom_imports: *id015, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: *id016, test_evaluator: *id017,
      randomness: *id018, env_cfg: *id019, default_hooks: *id020, log_processor: *id021, _augment: *id005,
      optim_wrapper: *id022, stages: {frame: *id023, video: {steps: 1000, train_dataloader: *id024,
          auto_scale_lr: *id025, optim_wrapper: {optimizer: {lr: 0.0003}}, param_scheduler: *id027}}},
    classes: *id028, state_dict: *id031, training: null}, matchtrans_tiny: {mmocc: 1, config: {model: {
        type: VideoDetector, size: *id012, backbone_weights: null, visibility: *id013, detector: *id014,
        temporal: {type: MatchTransNeck, channels: 32}}, custom_imports: *id015, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: *id016, test_evaluator: *id017,
      randomness: *id018, env_cfg: *id019, default_hooks: *id020, log_processor: *id021, _augment: *id005,
      optim_wrapper: *id022, stages: *id032}, classes: *id028, state_dict: *id031, training: null},
  learned_align_tiny: {mmocc: 1, config: {model: {type: VideoDetector, size: *id012, backbone_weights: null,
        visibility: *id013, detector: *id014, temporal: {type: PyramidAlignNeck, channels: 32}}, custom_imports: *id015,
      default_scope: mmdet, data_root: null, validate: false, save_every: 500, train_dataloader: *id016,
      test_evaluator: *id017, randomness: *id018, env_cfg: *id019, default_hooks: *id020, log_processor: *id021,
      _augment: *id005, optim_wrapper: *id022, stages: {frame: *id023, video: {steps: 1000, train_dataloader: *id024,
          auto_scale_lr: *id025, optim_wrapper: {optimizer: {lr: 0.001}}, param_scheduler: *id027}}},
    classes: *id028, state_dict: {detector: *id029, temporal: {cell: *id033, skips: {'0': *id034,
          '1': *id034}, ups: {'0': *id011, '1': *id011}}, visibility: *id030}, training: null}, permanence_tiny: {
    mmocc: 1, config: {model: &id109 {type: PermanenceDetector, size: *id012, backbone_weights: null,
        visibility: null, detector: *id014, memory: {type: ObjectMemory}}, custom_imports: *id015,
      default_scope: mmdet, data_root: null, validate: false, save_every: 500, train_dataloader: *id016,
      test_evaluator: *id017, randomness: *id018, env_cfg: *id019, default_hooks: *id020, log_processor: *id021,
      _flip: &id037 {type: ClipFlip, vertical: 0.5, backwards: 0.2}, optim_wrapper: &id039 {type: OptimWrapper,
        optimizer: &id117 {type: MuonAdamW, lr: 0.006, weight_decay: 0.01}, clip_grad: *id035}, stages: &id110 {
        frame: &id040 {steps: 1200, memory: false, stills: true, train_dataloader: {batch_size: 8,
            dataset: {pipeline: [*id004, {type: IgnoreFlagged}, {type: PasteCovers}, {type: ClipColour,
                  light: 0.15}, {type: DropHidden, visibility: 0.2}]}}, auto_scale_lr: *id036, param_scheduler: [
            *id006, {type: CosineAnnealingLR, begin: 50, end: 1200, eta_min_ratio: 0.02, by_epoch: false}]},
        memory: {steps: 700, window: 8, save_every: 50, train_dataloader: &id041 {batch_size: 12,
            sampler: {clip_length: 64}, dataset: {pipeline: [{type: CompleteTracks}, *id037, {type: SyntheticOcclusion,
                  cover: 0.15, swap: 0.35}, {type: ClipColour, light: 0.3, tint: 0.2}]}}, auto_scale_lr: &id042 {
            base_batch_size: 12}, param_scheduler: &id043 [{type: LinearLR, start_factor: 0.2, end: 6,
              by_epoch: false}, {type: CosineAnnealingLR, begin: 6, end: 700, eta_min_ratio: 0.02,
              by_epoch: false}], default_hooks: &id044 {logger: {interval: 10}}, log_processor: &id045 {
            window_size: 10, mean_pattern: .*(loss|time|held|grad_norm).*}}}}, classes: *id028, state_dict: &id111 {
      detector: *id029, memory: {follower: {sharpness: torch.float32 4 1, fine: {weight: torch.float32
              32 22 3 3, bias: torch.float32 32}, middle: {weight: torch.float32 32 32 2 2, bias: torch.float32
              32}, coarse: *id034, scene: *id038, steer: {weight: torch.float32 32 128, bias: torch.float32
              32}, spread: *id034, masks: {weight: torch.float32 14 32 1 1, bias: torch.float32 14},
          motion: {weight: torch.float32 128 131, bias: torch.float32 128}, norm: {weight: torch.float32
              256, bias: torch.float32 256}, gru: {weight_ih: torch.float32 384 256, weight_hh: torch.float32
              384 128, bias_ih: torch.float32 384, bias_hh: torch.float32 384}, forecaster: {'0': {
              weight: torch.float32 128 256, bias: torch.float32 128}, '2': {weight: torch.float32
                11 128, bias: torch.float32 11}}, judge: {'0': {weight: torch.float32 64 135, bias: torch.float32
                64}, '2': {weight: torch.float32 4 64, bias: torch.float32 4}}}}}, training: null},
  kalman_tiny: {mmocc: 1, config: {model: {type: VideoDetector, size: *id012, backbone_weights: null,
        visibility: null, detector: *id014, tracker: {noise: 0.3, start_score: 0.5, keep_score: 0.5,
          reach: 0.0, min_iou: 0.3, min_hits: 2, coast: true, damping: 0.0, hold: 1.0, decay: 0.9,
          patience: 30}}, custom_imports: *id015, default_scope: mmdet, data_root: null, validate: false,
      save_every: 500, train_dataloader: *id016, test_evaluator: *id017, randomness: *id018, env_cfg: *id019,
      default_hooks: *id020, log_processor: *id021, _flip: *id037, optim_wrapper: *id039, stages: {
        frame: *id040, memory: {steps: 0, window: 8, save_every: 50, train_dataloader: *id041, auto_scale_lr: *id042,
          param_scheduler: *id043, default_hooks: *id044, log_processor: *id045}}, _linking: {noise: 0.3,
        start_score: 0.5, keep_score: 0.5, reach: 0.0, min_iou: 0.3, min_hits: 2}, _coasting: {coast: true,
        damping: 0.0, hold: 1.0, decay: 0.9, patience: 30}}, classes: *id028, state_dict: {detector: *id029},
    training: null}, dff_tiny: {mmocc: 1, config: {model: {type: DFF, size: *id012, backbone_weights: null,
        visibility: null, detector: *id014, flow: &id048 {width: 8}}, custom_imports: *id015, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: *id016, test_evaluator: *id017,
      randomness: *id018, env_cfg: *id019, default_hooks: *id020, log_processor: *id021, _augment: *id005,
      optim_wrapper: *id022, stages: &id049 {frame: *id023, video: {steps: 1000, train_dataloader: *id024,
          auto_scale_lr: *id025, optim_wrapper: {optimizer: {lr: 0.002}}, param_scheduler: *id027}}},
    classes: *id028, state_dict: {detector: *id029, flow: &id050 {stages: {'0': {'0': {weight: torch.float32
                8 6 7 7, bias: torch.float32 8}}, '1': {'0': {weight: torch.float32 16 8 5 5, bias: torch.float32
                16}}, '2': {'0': {weight: torch.float32 32 16 5 5, bias: torch.float32 32}, '2': *id034},
          '3': {'0': {weight: torch.float32 64 32 3 3, bias: torch.float32 64}, '2': &id046 {weight: torch.float32
                64 64 3 3, bias: torch.float32 64}}, '4': {'0': *id046, '2': *id046}, '5': {'0': &id077 {
              weight: torch.float32 128 64 3 3, bias: torch.float32 128}, '2': &id078 {weight: torch.float32
                128 128 3 3, bias: torch.float32 128}}}, refinements: {'0': {features: {weight: torch.float32
                128 64 4 4}, predict: {weight: torch.float32 2 128 3 3}, flow: &id047 {weight: torch.float32
                2 2 4 4}}, '1': {features: {weight: torch.float32 130 32 4 4}, predict: {weight: torch.float32
                2 130 3 3}, flow: *id047}, '2': {features: {weight: torch.float32 98 16 4 4}, predict: {
              weight: torch.float32 2 98 3 3}, flow: *id047}, '3': {features: {weight: torch.float32
                50 8 4 4}, predict: {weight: torch.float32 2 50 3 3}, flow: *id047}}, predict: {weight: torch.float32
            2 26 3 3}}}, training: null}, fgfa_tiny: {mmocc: 1, config: {model: {type: FGFA, size: *id012,
        backbone_weights: null, visibility: null, detector: *id014, channels: 32, flow: *id048}, custom_imports: *id015,
      default_scope: mmdet, data_root: null, validate: false, save_every: 500, train_dataloader: *id016,
      test_evaluator: *id017, randomness: *id018, env_cfg: *id019, default_hooks: *id020, log_processor: *id021,
      _augment: *id005, optim_wrapper: *id022, stages: *id049}, classes: *id028, state_dict: {detector: *id029,
      flow: *id050, embed: *id034}, training: null}, selsa_tiny: {mmocc: 1, config: {model: {type: SELSA,
        size: *id012, backbone_weights: null, visibility: null, detector: *id014, attention_heads: 4},
      custom_imports: *id015, default_scope: mmdet, data_root: null, validate: false, save_every: 500,
      train_dataloader: *id016, test_evaluator: *id017, randomness: *id018, env_cfg: *id019, default_hooks: *id020,
      log_processor: *id021, _augment: *id005, optim_wrapper: *id022, stages: *id049}, classes: *id028,
    state_dict: {detector: *id029, attention: {'0': &id052 {query: *id051, key: *id051, value: *id051,
          out: *id051}, '1': *id052}}, training: null}, troialign_tiny: {mmocc: 1, config: {model: {
        type: SELSA, size: *id012, backbone_weights: null, visibility: null, detector: {type: FasterRCNN,
          data_preprocessor: *id053, backbone: *id054, neck: *id055, rpn_head: *id056, roi_head: {
            type: StandardRoIHead, bbox_roi_extractor: *id057, bbox_head: {type: ConvFCBBoxHead, in_channels: 32,
              fc_out_channels: 128, roi_feat_size: 4, num_classes: 1, reg_class_agnostic: true, bbox_coder: *id058,
              loss_bbox: *id002, num_shared_fcs: 3}}, train_cfg: *id059, test_cfg: *id060}, attention_heads: 4,
        roi_align: {channels: 32}}, custom_imports: *id015, default_scope: mmdet, data_root: null,
      validate: false, save_every: 500, train_dataloader: *id016, test_evaluator: *id017, randomness: *id018,
      env_cfg: *id019, default_hooks: *id020, log_processor: *id021, _augment: *id005, optim_wrapper: *id022,
      stages: *id049}, classes: *id028, state_dict: {detector: {backbone: *id061, neck: *id062, rpn_head: *id063,
        roi_head: {bbox_head: {fc_cls: *id064, fc_reg: *id065, shared_fcs: {'0': *id038, '1': *id051,
              '2': *id051}}}}, attention: {'0': *id052, '1': *id052, '2': *id052}, roi_align: {embed: *id034}},
    training: null}, stmm_vgg16_staged: {mmocc: 1, config: {model: {type: VideoDetector, size: *id012,
        backbone_weights: null, visibility: {type: VisibilityHead, channels: 256, stride: 16}, detector: {
          type: FasterRCNN, data_preprocessor: &id082 {type: DetDataPreprocessor, mean: *id066, std: *id067,
            bgr_to_rgb: true, pad_size_divisor: 16}, backbone: {type: VGG16}, neck: {type: ChannelMapper,
            in_channels: &id083 [512], out_channels: 256, kernel_size: 3}, rpn_head: {type: RPNHead,
            in_channels: 256, feat_channels: 256, anchor_generator: {type: AnchorGenerator, scales: [
                2, 4, 8, 16, 32], ratios: &id084 [0.5, 1.0, 2.0], strides: &id070 [16]}, bbox_coder: *id068,
            loss_cls: *id069, loss_bbox: *id002}, roi_head: {type: StandardRoIHead, bbox_roi_extractor: {
              type: SingleRoIExtractor, roi_layer: {type: RoIAlign, output_size: 7, sampling_ratio: 2},
              out_channels: 256, featmap_strides: *id070}, bbox_head: {type: Shared2FCBBoxHead, in_channels: 256,
              fc_out_channels: 1024, roi_feat_size: 7, num_classes: 1, reg_class_agnostic: false,
              bbox_coder: *id058, loss_bbox: *id002}}, train_cfg: {rpn: &id085 {assigner: {type: IgnoringIoUAssigner,
                pos_iou_thr: 0.7, neg_iou_thr: 0.3, min_pos_iou: 0.3}, sampler: {type: RandomSampler,
                num: 256, pos_fraction: 0.5, add_gt_as_proposals: false}, allowed_border: -1, pos_weight: -1},
            rpn_proposal: {nms_pre: 6000, max_per_img: 600, nms: *id003, min_bbox_size: 0}, rcnn: {
              assigner: *id071, sampler: {type: RandomSampler, num: 128, pos_fraction: 0.25}, pos_weight: -1}},
          test_cfg: &id087 {rpn: &id086 {nms_pre: 6000, max_per_img: 300, nms: *id003, min_bbox_size: 0},
            rcnn: *id072}}, temporal: {type: STMMNeck, channels: 256}}, custom_imports: *id015, default_scope: mmdet,
      data_root: null, validate: false, save_every: 500, train_dataloader: *id016, test_evaluator: *id017,
      randomness: *id018, env_cfg: *id019, default_hooks: &id088 {logger: {type: LoggerHook, interval: 10,
          interval_exp_name: 1000000000}}, log_processor: *id021, _flip: *id004, optim_wrapper: &id089 {
        type: OptimWrapper, optimizer: {type: SGD, lr: 0.001, momentum: 0.9, weight_decay: 0.0005},
        clip_grad: *id035}, param_scheduler: &id090 [{type: PlateauLR, period: 4000, patience: 2,
          factor: 0.1}], auto_scale_lr: &id091 {base_batch_size: 2}, stages: {frame: &id092 {steps: 60000,
          memory: false, stills: true, train_dataloader: {dataset: *id073}}, video: {steps: 60000,
          train_dataloader: {sampler: {clip_length: 5, stride: 6}, dataset: *id074}}}, stand_in: {
        folder: data/staged-stand-in, videos: {count: 80, val: 0.025, frames: 48, size: &id076 !!python/tuple [
            360, 640], objects: *id075, shake: 0.0}, stills: {count: 900, size: *id076}}}, classes: *id028,
    state_dict: {detector: {backbone: {features: {'0': {weight: torch.float32 64 3 3 3, bias: torch.float32
                64}, '2': *id046, '5': *id077, '7': *id078, '10': {weight: torch.float32 256 128 3
                3, bias: torch.float32 256}, '12': &id079 {weight: torch.float32 256 256 3 3, bias: torch.float32
                256}, '14': *id079, '17': {weight: torch.float32 512 256 3 3, bias: torch.float32
                512}, '19': &id080 {weight: torch.float32 512 512 3 3, bias: torch.float32 512}, '21': *id080,
            '24': *id080, '26': *id080, '28': *id080}}, neck: {convs: {'0': {conv: {weight: torch.float32
                  256 512 3 3, bias: torch.float32 256}}}}, rpn_head: {rpn_conv: *id079, rpn_cls: {
            weight: torch.float32 15 256 1 1, bias: torch.float32 15}, rpn_reg: {weight: torch.float32
              60 256 1 1, bias: torch.float32 60}}, roi_head: {bbox_head: {fc_cls: {weight: torch.float32
                3 1024, bias: torch.float32 3}, fc_reg: {weight: torch.float32 8 1024, bias: torch.float32
                8}, shared_fcs: {'0': {weight: torch.float32 1024 12544, bias: torch.float32 1024},
              '1': {weight: torch.float32 1024 1024, bias: torch.float32 1024}}}}}, temporal: {cell: {
          from_frame: {weight: torch.float32 768 256 3 3, bias: torch.float32 768}, gates_from_memory: {
            weight: torch.float32 512 256 3 3}, from_memory: {weight: torch.float32 256 256 3 3}}},
      visibility: {taught: torch.bool, layers: {'1': {weight: torch.float32 2304, bias: torch.float32
              2304}, '2': {weight: torch.float32 64 2304, bias: torch.float32 64}, '4': *id081}}},
    training: null}, stmm_rfcn_r101_vid: {mmocc: 1, config: {model: {type: VideoDetector, size: *id012,
        backbone_weights: null, visibility: null, detector: {type: FasterRCNN, data_preprocessor: *id082,
          backbone: {type: ResNet, depth: 50, num_stages: 4, strides: !!python/tuple [1, 2, 2, 1],
            dilations: !!python/tuple [1, 1, 1, 2], out_indices: !!python/tuple [3], frozen_stages: 1,
            norm_eval: true, stem_channels: 16, base_channels: 16}, neck: {type: ChannelMapper, in_channels: *id083,
            out_channels: 512, kernel_size: 1}, rpn_head: {type: RPNHead, in_channels: 512, feat_channels: 512,
            anchor_generator: {type: AnchorGenerator, scales: [4, 8, 16, 32], ratios: *id084, strides: *id070},
            bbox_coder: *id068, loss_cls: *id069, loss_bbox: *id002}, roi_head: {type: RFCNRoIHead,
            bbox_head: {type: RFCNHead, in_channels: 512, stride: 16, grid: 7, num_classes: 30, bbox_coder: *id058,
              loss_bbox: *id002}}, train_cfg: {rpn: *id085, rpn_proposal: *id086, rcnn: {assigner: *id071,
              sampler: {type: OHEMSampler, num: 128, pos_fraction: 0.25}, pos_weight: -1}}, test_cfg: *id087},
        seq_nms: {link_iou: 0.5, nms_iou: 0.3}, temporal: {type: BidirectionalNeck, direction: {type: STMMNeck,
            channels: 512}}}, custom_imports: *id015, default_scope: mmdet, data_root: data/ILSVRC,
      validate: false, save_every: 500, train_dataloader: *id016, test_evaluator: {type: OccludedInstanceMetric,
        protocol: vid}, randomness: *id018, env_cfg: *id019, default_hooks: *id088, log_processor: *id021,
      _flip: *id004, optim_wrapper: *id089, param_scheduler: *id090, auto_scale_lr: *id091, stages: {
        frame: *id092, video: {steps: 60000, train_dataloader: {sampler: {clip_length: 4, stride: 10},
            dataset: *id074}}}}, classes: *id028, state_dict: {detector: {backbone: {conv1: *id093,
          bn1: *id007, layer1: {'0': {conv1: {weight: torch.float32 16 16 1 1}, bn1: *id007, conv2: *id008,
              bn2: *id007, conv3: &id094 {weight: torch.float32 64 16 1 1}, bn3: &id095 {weight: torch.float32
                  64, bias: torch.float32 64, running_mean: torch.float32 64, running_var: torch.float32
                  64, num_batches_tracked: torch.int64}, downsample: {'0': *id094, '1': *id095}},
            '1': &id096 {conv1: {weight: torch.float32 16 64 1 1}, bn1: *id007, conv2: *id008, bn2: *id007,
              conv3: *id094, bn3: *id095}, '2': *id096}, layer2: {'0': {conv1: {weight: torch.float32
                  32 64 1 1}, bn1: *id010, conv2: *id011, bn2: *id010, conv3: &id098 {weight: torch.float32
                  128 32 1 1}, bn3: &id097 {weight: torch.float32 128, bias: torch.float32 128, running_mean: torch.float32
                  128, running_var: torch.float32 128, num_batches_tracked: torch.int64}, downsample: {
                '0': {weight: torch.float32 128 64 1 1}, '1': *id097}}, '1': &id099 {conv1: {weight: torch.float32
                  32 128 1 1}, bn1: *id010, conv2: *id011, bn2: *id010, conv3: *id098, bn3: *id097},
            '2': *id099, '3': *id099}, layer3: {'0': {conv1: {weight: torch.float32 64 128 1 1}, bn1: *id095,
              conv2: &id101 {weight: torch.float32 64 64 3 3}, bn2: *id095, conv3: &id102 {weight: torch.float32
                  256 64 1 1}, bn3: &id100 {weight: torch.float32 256, bias: torch.float32 256, running_mean: torch.float32
                  256, running_var: torch.float32 256, num_batches_tracked: torch.int64}, downsample: {
                '0': {weight: torch.float32 256 128 1 1}, '1': *id100}}, '1': &id103 {conv1: {weight: torch.float32
                  64 256 1 1}, bn1: *id095, conv2: *id101, bn2: *id095, conv3: *id102, bn3: *id100},
            '2': *id103, '3': *id103, '4': *id103, '5': *id103}, layer4: {'0': {conv1: {weight: torch.float32
                  128 256 1 1}, bn1: *id097, conv2: &id105 {weight: torch.float32 128 128 3 3}, bn2: *id097,
              conv3: &id106 {weight: torch.float32 512 128 1 1}, bn3: &id104 {weight: torch.float32
                  512, bias: torch.float32 512, running_mean: torch.float32 512, running_var: torch.float32
                  512, num_batches_tracked: torch.int64}, downsample: {'0': {weight: torch.float32
                    512 256 1 1}, '1': *id104}}, '1': &id107 {conv1: {weight: torch.float32 128 512
                  1 1}, bn1: *id097, conv2: *id105, bn2: *id097, conv3: *id106, bn3: *id104}, '2': *id107}},
        neck: {convs: {'0': {conv: {weight: torch.float32 512 512 1 1, bias: torch.float32 512}}}},
        rpn_head: {rpn_conv: *id080, rpn_cls: {weight: torch.float32 12 512 1 1, bias: torch.float32
              12}, rpn_reg: {weight: torch.float32 48 512 1 1, bias: torch.float32 48}}, roi_head: {
          bbox_head: {fc_cls: {weight: torch.float32 147 512 1 1, bias: torch.float32 147}, fc_reg: {
              weight: torch.float32 196 512 1 1, bias: torch.float32 196}}}}, temporal: {past: &id108 {
          cell: {from_frame: {weight: torch.float32 1536 512 3 3, bias: torch.float32 1536}, gates_from_memory: {
              weight: torch.float32 1024 512 3 3}, from_memory: {weight: torch.float32 512 512 3 3}}},
        future: *id108, join: {weight: torch.float32 512 1024 1 1}}}, training: null}, unfinished: {
    mmocc: 1, config: {model: *id109, custom_imports: *id015, default_scope: mmdet, data_root: null,
      validate: false, save_every: 2, train_dataloader: *id016, test_evaluator: *id017, randomness: *id018,
      env_cfg: *id019, default_hooks: *id020, log_processor: *id021, _flip: *id037, optim_wrapper: *id039,
      stages: *id110}, classes: *id028, state_dict: *id111, training: {step: 2, optimizer: {state: {
          47: {mean: torch.float32 32 22 3 3, step: torch.float32}, 49: {mean: torch.float32 32 32
              2 2, step: torch.float32}, 51: &id112 {mean: torch.float32 32 32 3 3, step: torch.float32},
          53: {mean: torch.float32 128 512, step: torch.float32}, 55: {mean: torch.float32 32 128,
            step: torch.float32}, 57: *id112, 59: {mean: torch.float32 14 32 1 1, step: torch.float32},
          61: {mean: torch.float32 128 131, step: torch.float32}, 65: {mean: torch.float32 384 256,
            step: torch.float32}, 66: {mean: torch.float32 384 128, step: torch.float32}, 69: {mean: torch.float32
              128 256, step: torch.float32}, 71: {mean: torch.float32 11 128, step: torch.float32},
          73: {mean: torch.float32 64 135, step: torch.float32}, 75: {mean: torch.float32 4 64, step: torch.float32},
          46: {step: torch.float32, exp_avg: torch.float32 4 1, exp_avg_sq: torch.float32 4 1}, 48: &id113 {
            step: torch.float32, exp_avg: torch.float32 32, exp_avg_sq: torch.float32 32}, 50: *id113,
          52: *id113, 54: &id114 {step: torch.float32, exp_avg: torch.float32 128, exp_avg_sq: torch.float32
              128}, 56: *id113, 58: *id113, 60: {step: torch.float32, exp_avg: torch.float32 14, exp_avg_sq: torch.float32
              14}, 62: *id114, 63: &id115 {step: torch.float32, exp_avg: torch.float32 256, exp_avg_sq: torch.float32
              256}, 64: *id115, 67: &id116 {step: torch.float32, exp_avg: torch.float32 384, exp_avg_sq: torch.float32
              384}, 68: *id116, 70: *id114, 72: {step: torch.float32, exp_avg: torch.float32 11, exp_avg_sq: torch.float32
              11}, 74: {step: torch.float32, exp_avg: torch.float32 64, exp_avg_sq: torch.float32
              64}, 76: {step: torch.float32, exp_avg: torch.float32 4, exp_avg_sq: torch.float32 4}},
        param_groups: [{lr: 0.00453, betas: !!python/tuple [0.9, 0.999], eps: 1.0e-08, weight_decay: 0.01,
            amsgrad: false, maximize: false, foreach: null, capturable: false, differentiable: false,
            fused: null, decoupled_weight_decay: true, initial_lr: 0.006, params: [0, 1, 2, 3, 4,
              5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
              28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48,
              49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69,
              70, 71, 72, 73, 74, 75, 76]}]}, schedulers: [{T_max: 3, eta_min: null, eta_min_ratio: 0.02,
          param_name: lr, begin: 1, end: 4, by_epoch: false, base_values: [0.006], last_step: 1, _global_step: 2,
          verbose: false, _last_value: [0.00453]}], recipe: {optim_wrapper.optimizer: *id117, param_scheduler: [
          {type: CosineAnnealingLR, begin: 1, end: 4, eta_min_ratio: 0.02, by_epoch: false}]}, stage: memory,
      plan: {frame: 4, memory: 4}}}}
